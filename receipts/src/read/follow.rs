//! Reads a log while it is being written.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::calls::Joiner;
use super::lines::Lines;
use super::verify::Verifier;
use super::{Call, Verification, files};
use crate::chain::Record;
use crate::{Error, Result, Trust};

/// Hands out each call once a checkpoint covers it, and each write once it has its outcome.
/// A tunnel comes twice: when it opens, and with its traffic when it closes.
pub struct Follower {
    path: PathBuf,
    file: File,
    verifier: Verifier,
    joiner: Joiner,
    /// The bytes that have gone to the joiner.
    read: u64,
}

impl Follower {
    /// Starts at the first line.
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::open(path)?;
        Ok(Self {
            path: path.to_owned(),
            file,
            verifier: Verifier::default(),
            joiner: Joiner::eager(),
            read: 0,
        })
    }

    /// What is known of the log so far.
    pub fn verification(&self) -> &Verification {
        &self.verifier.found
    }

    /// Gives `take` the new calls. Returns the verdict once there will be no more.
    pub fn advance<E: From<Error>>(
        &mut self,
        trust: &Trust,
        mut take: impl FnMut(&Verification, Call) -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Verification>, E> {
        // A log is locked before its first line is written, so only after that does a free lock mean anything.
        if self.verifier.found.header.is_none() {
            self.verify_new_lines(trust)?;
        }
        // Asked first, so that nothing can be written between the last read and this answer.
        let is_abandoned = self.verifier.found.header.is_some() && self.file.try_lock_shared().is_ok();
        self.verify_new_lines(trust)?;
        let found = &self.verifier.found;
        let is_over =
            is_abandoned || found.ended.is_some() && found.unsigned_lines() == 0 || found.fault.is_some();

        let last = if is_over { found.last_good_line() } else { found.signed_lines() };
        let mut lines = Lines::between(&self.file, self.read, found.length);
        while let Some(line) = lines.next().map_err(Error::file("read", &self.path))?
            && Record::of(line).is_some_and(|(seq, _)| seq <= last)
        {
            self.joiner.push(line, found.trusted_lines()).map_err(|it| Error::invalid(&self.path, it))?;
            self.read = lines.offset;
            while let Some(call) = self.joiner.pop() {
                take(found, call)?;
            }
        }
        while is_over && let Some(call) = self.joiner.pop_at_end() {
            take(found, call)?;
        }
        Ok(is_over.then(|| found.clone()))
    }

    fn verify_new_lines(&mut self, trust: &Trust) -> Result<()> {
        let mut lines = Lines::between(&self.file, self.verifier.found.length, u64::MAX);
        self.verifier.check_all(&mut lines, trust, &mut |_| {}).map_err(Error::file("read", &self.path))
    }
}
