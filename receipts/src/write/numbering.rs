//! The host's count of its runs, by which a reader sees that a whole log is missing.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use sandbox_common::random;
use serde::{Deserialize, Serialize};

use crate::keys::open_locked;
use crate::{Error, Result, VERSION};

/// The latest run of one state folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Numbering {
    version: u32,
    /// Random, so that machines which share a signing key keep separate sequences.
    pub host_id: String,
    pub number: u64,
}

impl Numbering {
    /// The latest run of a state folder, if it has had one.
    pub fn latest(state: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::file(state)).ok()?).ok()
    }

    pub(super) fn file(state: &Path) -> PathBuf {
        state.join("runs.json")
    }

    /// Takes the next number. Concurrent runs take turns.
    pub(super) fn next(path: &Path) -> Result<Self> {
        let file = open_locked(path)?;
        let mut stored = Vec::new();
        (&file).take(1024).read_to_end(&mut stored).map_err(Error::file("read", path))?;
        let latest = if stored.is_empty() {
            Some(Self { version: VERSION, host_id: random::hex::<8>(), number: 0 })
        } else {
            serde_json::from_slice(&stored).ok().filter(|latest: &Self| latest.version == VERSION)
        };
        let next = latest.and_then(|latest| Some(Self { number: latest.number.checked_add(1)?, ..latest }));
        let next =
            next.ok_or_else(|| Error::invalid(path, "damaged; delete it to start a new sequence of runs"))?;

        // One write that covers the old text, so that a kill leaves the old count or the new.
        let text = format!("{:<1$}", serde_json::json!(next).to_string(), stored.len());
        file.write_all_at(text.as_bytes(), 0).map_err(Error::file("write", path))?;
        Ok(next)
    }
}
