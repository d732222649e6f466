//! git's packet lines: four hexadecimal digits of length, then the data.

use std::io::{self, Read};

pub(crate) const FLUSH: &[u8] = b"0000";

/// The next packet's data, or `None` for a flush.
pub(crate) fn read(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let (mut digits, mut length) = ([0; 4], [0; 2]);
    input.read_exact(&mut digits)?;
    hex::decode_to_slice(digits, &mut length).map_err(io::Error::other)?;
    match u16::from_be_bytes(length) {
        0 => Ok(None),
        1..4 => Err(io::Error::other("a packet is shorter than its own header")),
        length => {
            let mut data = vec![0; usize::from(length) - 4];
            input.read_exact(&mut data).map(|()| Some(data))
        }
    }
}

/// The packets up to the next flush, or as far as they can be read.
pub(crate) fn until_flush(mut input: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || read(&mut input).ok()?)
}

/// One packet. The data must be shorter than 64 KiB.
pub(crate) fn frame(data: &[u8]) -> Vec<u8> {
    [format!("{:04x}", data.len() + 4).as_bytes(), data].concat()
}
