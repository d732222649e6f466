//! Verifying and reading a log.

mod calls;
mod follow;
mod lines;
mod proof;
mod sequence;
mod verdict;
mod verify;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

pub use self::calls::{Call, Calls};
pub use self::follow::Follower;
use self::lines::Lines;
pub use self::proof::{Proof, Proven};
pub use self::sequence::{Irregularity, Sequences};
pub use self::verdict::{Fault, Status, Verification};
use self::verify::Verifier;
use crate::chain::Record;
use crate::{Error, Result, Trust};

/// A log that has been through verification. Look at the result before believing its calls.
pub struct LogFile {
    path: PathBuf,
    file: File,
    verification: Verification,
}

impl LogFile {
    /// Opens and verifies a log, in constant memory.
    pub fn open(path: &Path, trust: &Trust) -> Result<Self> {
        Self::open_with_progress(path, trust, &mut |_| {})
    }

    /// As [`LogFile::open`], and tells `progress` now and then how many more bytes are done.
    pub fn open_with_progress(path: &Path, trust: &Trust, progress: &mut dyn FnMut(u64)) -> Result<Self> {
        let file = open_regular(path)?;
        let mut verifier = Verifier::default();
        verifier
            .check_all(&mut Lines::new(&file, u64::MAX), trust, progress)
            .map_err(Error::file("read", path))?;
        Ok(Self { path: path.to_owned(), file, verification: verifier.found })
    }

    /// Where the log was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What verification found.
    pub fn verification(&self) -> &Verification {
        &self.verification
    }

    /// The calls in order, each write with its outcome. In an altered log they end before the fault.
    pub fn calls(&self) -> Calls<'_> {
        Calls::new(self)
    }
}

/// `path` itself, or for a folder every `.jsonl` file in and below it, in the order of their names.
pub fn find_logs(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut logs = Vec::new();
    for entry in fs::read_dir(path).map_err(Error::file("read", path))? {
        let entry = entry.map_err(Error::file("read", path))?;
        let path = entry.path();
        // A link to a folder is not followed, since it could lead in a circle.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            logs.extend(find_logs(&path)?);
        } else if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("jsonl")) {
            logs.push(path);
        }
    }
    logs.sort();
    Ok(logs)
}

/// Whether `path` is a file that starts as a log does.
pub fn is_log(path: &Path) -> bool {
    start_of(path, 32).is_ok_and(|start| Record::of(&start) == Some((1, Record::Open)))
}

fn start_of(path: &Path, length: u64) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    open_regular(path)?.take(length).read_to_end(&mut start).map_err(Error::file("read", path))?;
    Ok(start)
}

/// Logs are read twice, first to verify them, which a pipe does not allow.
fn open_regular(path: &Path) -> Result<File> {
    if !fs::metadata(path).map_err(Error::file("read", path))?.is_file() {
        return Err(Error::invalid(path, "not a regular file; save the receipts to one first"));
    }
    File::open(path).map_err(Error::file("read", path))
}
