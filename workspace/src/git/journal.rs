//! What a run must do to the workspace when it ends, kept on disk in case it crashes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::disk::{self, raw_path};
use super::stage::Stage;
use super::view::View;
use crate::layout::Layout;
use sandbox_common::text::remark;
use sandbox_common::{private, random};

/// A run's [`Record`] in a file. The run holds a lock on it for as long as it lives.
pub struct Journal {
    folder: PathBuf,
    locked: Option<(PathBuf, File)>,
}

impl Journal {
    /// A journal that is not written yet.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, locked: None }
    }

    /// Calls `finish` for each run that crashed, and returns the records of those still running.
    pub fn recover(folder: &Path, finish: impl Fn(&Record)) -> anyhow::Result<Vec<Record>> {
        let mut running = Vec::new();
        for name in disk::names(folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let path = folder.join(name);
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            let Some(mut file) = disk::unless_missing(File::open(&path))? else { continue };
            let is_abandoned = file.try_lock().is_ok();
            if file.metadata()?.nlink() == 0 {
                continue;
            }
            let mut contents = Vec::new();
            file.read_to_end(&mut contents)?;
            match serde_json::from_slice::<Record>(&contents).ok().filter(|record| record.version == VERSION)
            {
                Some(record) if is_abandoned => {
                    if !record.views.is_empty() {
                        remark("an earlier run did not end properly: importing its git work");
                    }
                    finish(&record);
                    fs::remove_file(&path)?;
                }
                Some(record) => running.push(record),
                None => remark(format_args!(
                    "cannot read {}: look for that run's work in its repository's .git/sandbox, then remove the file",
                    path.display()
                )),
            }
        }
        Ok(running)
    }

    /// Writes the record. The file gets its name only once it is whole and locked.
    pub fn write(&mut self, record: &Record) -> anyhow::Result<()> {
        let path = self.folder.join(&record.run).with_extension("json");
        let write = || -> anyhow::Result<File> {
            private::create_folder(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.as_file().lock()?;
            file.write_all(&serde_json::to_vec(record)?)?;
            Ok(file.persist(&path)?)
        };
        let file = write().with_context(|| format!("cannot write {}", path.display()))?;
        self.locked = Some((path, file));
        Ok(())
    }

    /// Nothing is left to recover.
    pub fn remove(&mut self) {
        if let Some((path, _lock)) = self.locked.take() {
            let _ = fs::remove_file(path);
        }
    }
}

/// What one run covered, and what it left open to the agent.
#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// Names the run's private folders, and the refs under which work is kept aside.
    pub run: String,
    /// By the clock that stamps files, in seconds and nanoseconds.
    started: (i64, i64),
    roots: Vec<OsString>,
    /// The folder of the agents' homes, which they write but no sweep visits.
    #[serde(with = "raw_path")]
    pub homes: PathBuf,
    pub views: Vec<View>,
    pub stages: Vec<Stage>,
}

impl Record {
    /// The record of a run that starts now.
    pub fn new(layout: &Layout) -> Self {
        let now = clock_gettime(ClockId::CLOCK_REALTIME_COARSE);
        Self {
            version: VERSION,
            run: random::hex::<4>(),
            started: now.map_or((0, 0), |now| (now.tv_sec(), now.tv_nsec())),
            roots: layout.writable().iter().map(OsString::from).collect(),
            homes: layout.homes().to_owned(),
            views: Vec::new(),
            stages: Vec::new(),
        }
    }

    /// The host's folders that the agent can write.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(Path::new)
    }

    /// Runs nothing that this run's agent wrote.
    pub fn commands(&self) -> sandbox_host::HostCommands {
        sandbox_host::HostCommands::new(self.roots().chain([&*self.homes]).map(Path::to_owned))
    }

    /// Whether `path` is in one of [`Self::roots`].
    pub fn is_writable(&self, path: &Path) -> bool {
        self.roots().any(|root| path.starts_with(root))
    }

    /// Whether `path` is in a git folder that the agent saw only through a view.
    pub fn covers(&self, path: &Path) -> bool {
        self.views.iter().any(|view| path.starts_with(&view.host))
    }

    /// Whether the file changed since the run began. No process can set this time back.
    pub fn saw_change(&self, file: &fs::Metadata) -> bool {
        let keeps_whole_seconds = file.ctime_nsec() == 0;
        (file.ctime(), if keeps_whole_seconds { i64::MAX } else { file.ctime_nsec() }) >= self.started
    }
}

const VERSION: u32 = 1;
