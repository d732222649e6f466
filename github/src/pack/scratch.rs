//! The file that holds unpacked objects.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::error::too_large;
use crate::base::cursor::Cursor;

/// Where one agent's packs are unpacked: one at a time, and within one bound on disk for them all.
pub(crate) struct Unpacker {
    pub(super) folder: PathBuf,
    pub(super) turn: Mutex<()>,
    used: Arc<AtomicU64>,
}

impl Unpacker {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, turn: Mutex::new(()), used: Arc::default() }
    }
}

pub(super) struct Scratch {
    file: File,
    length: AtomicU64,
    used: Arc<AtomicU64>,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.used.fetch_sub(*self.length.get_mut(), Ordering::Relaxed);
    }
}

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
    pub(super) fn new(unpacker: &Unpacker) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(&unpacker.folder)?,
            length: 0.into(),
            used: unpacker.used.clone(),
        })
    }

    /// Adds bytes to the object at `extent`.
    pub(super) fn extend(&self, extent: &mut Extent, bytes: &[u8]) -> io::Result<()> {
        let end = extent.end() + bytes.len() as u64;
        let growth = end.saturating_sub(self.length.fetch_max(end, Ordering::Relaxed));
        if self.used.fetch_add(growth, Ordering::Relaxed) + growth > LARGEST {
            return Err(too_large(format!(
                "needs over {} GiB of disk, with those that are waiting",
                LARGEST >> 30
            )));
        }
        self.file.write_all_at(bytes, extent.end())?;
        extent.length += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn load(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let mut content = vec![0; extent.length as usize];
        self.file.read_exact_at(&mut content, extent.start).map(|()| content)
    }

    pub(super) fn reader(&self, extent: Extent) -> impl Read {
        Cursor::in_file(&self.file, extent.start).take(extent.length)
    }
}

const LARGEST: u64 = 4 << 30;
