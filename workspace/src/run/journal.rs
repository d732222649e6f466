//! What a run must still do to the workspace, kept on disk until it is done.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sandbox_common::private::{self, Durability};
use serde::{Deserialize, Serialize};

use crate::files::folder::{DISK, unless_missing};
use crate::files::stored::RawPath;
use crate::files::version::{Stamp, Time, now};
use crate::git::repository::Checkout;
use crate::git::stage::Stage;
use crate::history::store;

/// Paths in the workspace are from its top.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    pub version: u32,
    pub run: String,
    /// The workspace's id, and where it was.
    pub workspace: String,
    pub top: RawPath,
    pub started: Time,
    /// The host's folders that the agent can write.
    pub roots: Vec<RawPath>,
    /// Whether the top is one of them, and each of its files was looked at.
    pub has_workspace: bool,
    /// Each repository's common folder, with the checkouts that the agent has.
    pub views: Vec<(RawPath, Vec<Checkout>)>,
    /// Finds each of those folders again if it is moved.
    pub identities: Vec<String>,
    pub stages: Vec<Stage>,
    /// Folders that exist only inside, each with where the host keeps it.
    pub private: Vec<[RawPath; 2]>,
}

/// A journal's file. Its run holds a lock on it for as long as it lives.
pub struct JournalFile {
    pub path: PathBuf,
    file: File,
}

/// A journal that was found, in the form in which it is stored.
pub struct Unfinished {
    pub file: JournalFile,
    pub contents: Vec<u8>,
    /// If not, its lock is ours now.
    pub is_alive: bool,
}

impl Journal {
    /// The file gets its name only once it is whole and locked.
    pub fn write(&self) -> anyhow::Result<JournalFile> {
        let folder = store::root()?;
        let path = folder.join(&self.run).with_extension("json");
        let write = || -> anyhow::Result<File> {
            let draft = private::stage(&folder, &serde_json::to_vec(self)?, Durability::Later)?;
            draft.as_file().lock()?;
            Ok(draft.persist(&path)?)
        };
        Ok(JournalFile { file: write().with_context(|| format!("cannot write {}", path.display()))?, path })
    }

    /// Whether the agent of this run can write `path`.
    pub fn exposes(&self, path: &Path) -> bool {
        let is_in = |folder: &RawPath| path.starts_with(self.top.join(&**folder));
        self.roots.iter().any(is_in) && !self.views.iter().any(|(common, _)| is_in(common))
    }
}

impl JournalFile {
    /// For noting the end in it. It shares no lock with ours.
    pub fn open_to_append(&self) -> std::io::Result<File> {
        File::options().append(true).open(&self.path)
    }

    /// Notes that nothing of the agent's is alive any more.
    pub fn note_end(&self) {
        let _ = self.open_to_append().and_then(|mut file| file.write_all(b"\n"));
    }

    pub fn remove(self) -> anyhow::Result<()> {
        fs::remove_file(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }
}

impl Unfinished {
    pub fn all() -> anyhow::Result<Vec<Self>> {
        let (folder, mut all) = (store::root()?, Vec::new());
        for (name, _) in DISK.list(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let path = folder.join(name);
            let file = path.extension().filter(|it| *it == "json").map(|_| unless_missing(File::open(&path)));
            let Some(mut file) = file.transpose()?.flatten() else { continue };
            let (is_alive, mut contents) = (file.try_lock().is_err(), Vec::new());
            file.read_to_end(&mut contents)?;
            if file.metadata()?.nlink() > 0 {
                all.push(Self { file: JournalFile { path, file }, contents, is_alive });
            }
        }
        all.sort_by(|one, other| one.file.path.cmp(&other.file.path));
        Ok(all)
    }

    /// A time after which the agent did nothing, if one is known: the run's own note, or the machine's start.
    pub fn ended(&self, started: Time) -> Option<Time> {
        if self.contents.ends_with(b"\n") {
            return Stamp::of_file(&self.file.file).ok().map(|stamp| stamp.modified);
        }
        let uptime = nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).ok()?;
        Some((now().0 - uptime.tv_sec(), 0)).filter(|booted| *booted > started)
    }
}

pub const VERSION: u32 = 2;
