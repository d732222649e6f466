//! The pack of a push, read in bounded memory.
//!
//! Libraries for packs hold whole objects in memory. Here each object streams through the hash and the
//! secret scan, and what must be read again goes to a scratch file.

mod delta;
mod entry;
mod error;
mod gzip;
mod index;
mod leaks;
pub(crate) mod object;
mod read;
mod scratch;
#[cfg(test)]
mod tests;

pub(crate) use gzip::gunzip;
pub(crate) use index::unpack;
pub(crate) use leaks::trace;
pub(crate) use read::Pack;
pub(crate) use scratch::Unpacker;
