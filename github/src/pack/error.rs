//! Why a pack cannot be read.

use std::io;

use sandbox_policies::call::{Reason, Refusal};

pub(super) fn refusal(error: io::Error) -> Refusal {
    if error.raw_os_error().is_some() {
        let message =
            format!("The push cannot be unpacked to be checked: {error}. The operator must make room.");
        return Refusal::new(Reason::Busy, message);
    }
    match error.kind() {
        io::ErrorKind::FileTooLarge => {
            Refusal::new(Reason::TooLarge, format!("The push {error}. Push it in smaller parts."))
        }
        _ => Refusal::malformed(format!("The pack cannot be read: {error}.")),
    }
}

pub(super) fn corrupt(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub(super) fn too_large(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, what)
}
