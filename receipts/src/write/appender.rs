//! A file that only grows, and that knows ahead of time when the disk is about to be full.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, fallocate};
use sandbox_common::private;

use crate::keys::create_parent;
use crate::{Error, Result};

/// The file of a log.
///
/// After a short write, the rest of the line waits in `unwritten` and goes first when there is room
/// again. So nothing is ever taken back, and the worst that a reader sees is a torn last line.
pub struct Appender {
    pub path: PathBuf,
    pub file: Arc<File>,
    pub unwritten: Vec<u8>,
    pub length: u64,
    reserved: u64,
    /// Whether the last write failed.
    pub is_stuck: bool,
}

impl Appender {
    /// Creates the file, or takes over an empty one. It stays locked for as long as it is written.
    pub fn create(path: &Path) -> Result<Self> {
        create_parent(path)?;
        // An earlier agent may have left a link or a pipe under this name.
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let file = match private::options().append(true).create(true).custom_flags(flags.bits()).open(path) {
            Err(_) if path.is_symlink() => return Err(Error::invalid(path, NOT_A_FILE)),
            opened => opened.map_err(Error::file("create", path))?,
        };
        let taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let metadata = file.metadata().map_err(Error::file("create", path))?;
        if !metadata.is_file() {
            return Err(Error::invalid(path, NOT_A_FILE));
        }
        if taken || metadata.len() > 0 {
            return Err(Error::invalid(
                path,
                "it exists, and receipts are never overwritten; name a new file",
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            file: Arc::new(file),
            unwritten: Vec::new(),
            length: 0,
            reserved: 0,
            is_stuck: false,
        })
    }

    /// Writes out `unwritten`.
    pub fn flush(&mut self) -> Result<()> {
        self.is_stuck = true;
        while !self.unwritten.is_empty() {
            match (&*self.file).write(&self.unwritten) {
                Ok(0) => return Err(self.failure(io::ErrorKind::WriteZero)),
                Ok(count) => {
                    self.length += count as u64;
                    self.unwritten.drain(..count);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failure(error)),
            }
        }
        self.is_stuck = false;
        self.unwritten.shrink_to(KEPT_BUFFER);
        Ok(())
    }

    /// Whether a margin is set aside for the calls under way and the closing record.
    pub fn has_room(&self) -> bool {
        !self.is_stuck && self.reserved >= self.length + self.unwritten.len() as u64 + MARGIN
    }

    /// Makes `has_room` true, or says why it cannot be.
    pub fn make_room(&mut self) -> Result<()> {
        self.flush()?;
        if self.has_room() {
            return Ok(());
        }
        // Steps grow with the file: a short run reserves little, and a busy one rarely asks.
        let step = self.length.clamp(MARGIN, LARGEST_STEP);
        self.reserve(MARGIN + step).or_else(|_| self.reserve(MARGIN)).map_err(|errno| self.failure(errno))
    }

    /// Hands back the space that was set aside, and the lock.
    pub fn release(&self) {
        let _ = self.file.set_len(self.length);
        let _ = self.file.unlock();
    }

    fn reserve(&mut self, bytes: u64) -> nix::Result<()> {
        match fallocate(&*self.file, FallocateFlags::FALLOC_FL_KEEP_SIZE, self.length as _, bytes as _) {
            // Where space cannot be set aside, a failed write is the first sign of a full disk.
            Ok(()) | Err(Errno::EOPNOTSUPP) => self.reserved = self.length + bytes,
            Err(errno) => return Err(errno),
        }
        Ok(())
    }

    fn failure(&self, cause: impl Into<io::Error>) -> Error {
        Error::file("write receipts to", &self.path)(cause)
    }
}

const MARGIN: u64 = 32 << 10;
const LARGEST_STEP: u64 = 1 << 20;
const KEPT_BUFFER: usize = 64 << 10;
const NOT_A_FILE: &str = "receipts go to a regular file, not to a link, pipe or device";
