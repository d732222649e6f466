//! git and LFS over HTTPS.

mod advertisement;
mod lfs;
mod push;
mod read;
mod step;

pub(crate) use push::{Command, LONGEST_HEAD, Push};
pub use read::recognises;
pub(crate) use read::{is_spooled, read};
pub(crate) use step::{Step, framing};
