//! The signed note that stands in for logs which were archived or dropped.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sandbox_common::private::{self, Durability};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Error, Keys, PublicKey, Result, RunId, Status, Summary, Trust, VERSION, Verification, person};

/// Which runs were taken out of a folder, when and by whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pruned {
    pub time: Timestamp,
    pub by: String,
    /// Where the logs went. None if they were dropped.
    pub archive: Option<String>,
    pub runs: Vec<PrunedRun>,
}

/// One run, with its last signed root, against which an archived copy can be checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrunedRun {
    pub host_id: String,
    pub number: u64,
    pub complete: bool,
    #[serde(flatten)]
    pub signed: Summary,
}

impl PrunedRun {
    /// None for a log that a trusted key has not signed.
    pub fn of(found: &Verification) -> Option<Self> {
        let header = found.header.as_ref().filter(|_| found.status <= Status::Unfinished)?;
        let (complete, signed) = (found.status == Status::Complete, found.signed.clone()?);
        Some(Self { host_id: header.host_id.clone(), number: header.number, complete, signed })
    }
}

impl Pruned {
    pub fn new(runs: Vec<PrunedRun>, archive: Option<&Path>) -> Self {
        Self {
            time: Timestamp::now(),
            by: person(),
            archive: archive.map(|it| it.display().to_string()),
            runs,
        }
    }

    /// Signs the note, and returns once it is on the disk in `folder`.
    pub fn save(&self, folder: &Path, keys: &Keys) -> Result<PathBuf> {
        keys.sync()?;
        let path = folder.join(format!("{}.{ENDING}", RunId::generate()));
        let write = || {
            let note = &serde_json::value::to_raw_value(self)?;
            let (key, signature) = (keys.public().clone(), keys.sign(CONTEXT, note.get().as_bytes()));
            let sealed = Sealed { format: FORMAT, version: VERSION, key, signature, note };
            private::replace(&path, &serde_json::to_vec(&sealed)?, Durability::Now)
        };
        write().map_err(Error::file("write", &path)).map(|()| path)
    }

    /// Reads and checks a note. One that does not count gives its verdict and the grounds.
    pub fn open(path: &Path, trust: &Trust) -> Result<std::result::Result<Self, (Status, String)>> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LARGEST).read_to_end(&mut bytes));
        read.map_err(Error::file("read", path))?;
        let sealed = serde_json::from_slice::<Sealed<'_>>(&bytes).ok().filter(|it| {
            (it.format, it.version) == (FORMAT, VERSION)
                && it.key.verify(CONTEXT, it.note.get().as_bytes(), &it.signature)
        });
        let opened = sealed.and_then(|it| Some((serde_json::from_str::<Self>(it.note.get()).ok()?, it.key)));
        Ok(match opened {
            Some((note, key)) if trust.accepts(&key, note.time) => Ok(note),
            Some((_, key)) => Err((Status::Untrusted, format!("untrusted: signed by key {}", key.id()))),
            None => Err((Status::Altered, "altered: not a note as `receipts prune` signed it".into())),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    format: &'a str,
    version: u32,
    key: PublicKey,
    signature: String,
    #[serde(borrow)]
    note: &'a RawValue,
}

/// How many runs one note may list, so that it stays below [`LARGEST`].
pub const RUNS_IN_A_NOTE: usize = 10_000;
const LARGEST: u64 = 16 << 20;
pub(crate) const ENDING: &str = "pruned";
const FORMAT: &str = "sandbox-pruned";
const CONTEXT: &str = "pruned";
