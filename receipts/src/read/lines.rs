//! Splits a file into lines without copying them, in bounded memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::chain::LONGEST_LINE;

/// The whole lines among the first `limit` bytes of a file.
pub struct Lines<'a> {
    file: &'a File,
    limit: u64,
    /// Where in the file the next line starts.
    pub offset: u64,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(file: &'a File, limit: u64) -> Self {
        Self::between(file, 0, limit)
    }

    /// Starts at `offset`, where a line must start.
    pub fn between(file: &'a File, offset: u64, limit: u64) -> Self {
        Self { file, limit, offset, buffer: vec![0; 64 << 10], unread: 0..0 }
    }

    /// The next line without its line feed. After None, [`Lines::rest`] has what is left.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            if let Some(length) = memchr::memchr(b'\n', self.rest()) {
                let start = self.unread.start;
                self.unread.start += length + 1;
                self.offset += length as u64 + 1;
                return Ok(Some(&self.buffer[start..start + length]));
            }
            if self.unread.len() >= LONGEST_LINE || !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// A torn last line, or the start of one that is too long.
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    fn fill(&mut self) -> io::Result<bool> {
        self.buffer.copy_within(self.unread.clone(), 0);
        let held = self.unread.len();
        if held == self.buffer.len() {
            self.buffer.resize(held * 2, 0);
        }
        let position = self.offset + held as u64;
        let wanted = self.limit.saturating_sub(position).min((self.buffer.len() - held) as u64) as usize;
        self.unread = 0..held;
        self.unread.end += self.file.read_at(&mut self.buffer[held..held + wanted], position)?;
        Ok(self.unread.end > held)
    }
}
