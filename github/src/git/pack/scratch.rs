//! The file that holds unpacked objects.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::too_large;
use crate::cursor::Cursor;

pub(super) struct Scratch(File);

/// Where an object lies in the file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) length: u64,
}

impl Extent {
    pub(super) fn end(self) -> u64 {
        self.start + self.length
    }
}

impl Scratch {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        tempfile::tempfile_in(folder).map(Self)
    }

    /// Adds bytes to the object at `extent`.
    pub(super) fn extend(&self, extent: &mut Extent, bytes: &[u8]) -> io::Result<()> {
        if extent.end() + bytes.len() as u64 > LARGEST {
            return Err(too_large(format!("needs over {} GiB of disk to be checked", LARGEST >> 30)));
        }
        self.0.write_all_at(bytes, extent.end())?;
        extent.length += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn load(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let mut content = vec![0; extent.length as usize];
        self.0.read_exact_at(&mut content, extent.start).map(|()| content)
    }

    pub(super) fn reader(&self, extent: Extent) -> impl Read {
        Cursor::in_file(&self.0, extent.start).take(extent.length)
    }
}

const LARGEST: u64 = 4 << 30;
