//! Reading a body or a shared file from any position.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use sandbox_policies::call::Body;

/// A reader with a position of its own, so that several can share one file.
pub(crate) struct Cursor<'a> {
    source: Source<'a>,
    pub(crate) position: u64,
}

enum Source<'a> {
    Memory(&'a [u8]),
    Disk(&'a File),
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(body: &'a Body, position: u64) -> Self {
        match body {
            Body::Spool(spool) => Self::in_file(&spool.file, position),
            _ => Self { source: Source::Memory(body.in_memory().unwrap_or_default()), position },
        }
    }

    pub(crate) fn in_file(file: &'a File, position: u64) -> Self {
        Self { source: Source::Disk(file), position }
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match self.source {
            Source::Memory(bytes) => bytes.get(self.position as usize..).unwrap_or_default().read(buffer)?,
            Source::Disk(file) => file.read_at(buffer, self.position)?,
        };
        self.position += length as u64;
        Ok(length)
    }
}
