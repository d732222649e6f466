//! The folder in which one workspace's records lie, and their bounds in size and age.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use sandbox_common::private;
use sandbox_host::paths;

use super::before::Before;
use super::held::HeldList;
use super::record::Record;
use crate::files::folder::{DISK, identity, remove_all};
use crate::files::route::real_path;
use crate::files::stored;
use crate::files::version::Store;

#[derive(Clone)]
pub struct History {
    pub top: PathBuf,
    /// Names the workspace, even once it is renamed.
    pub id: String,
    pub folder: PathBuf,
    pub store: Store,
    pub held: HeldList,
}

/// The folder of all workspaces' records.
pub fn root() -> anyhow::Result<PathBuf> {
    Ok(real_path(&paths::state()?).join("workspaces"))
}

impl History {
    pub fn of(top: &Path) -> anyhow::Result<Self> {
        let id = identity(top).with_context(|| format!("cannot look at {}", top.display()))?;
        let folder = root()?.join(&id);
        Ok(Self {
            top: top.into(),
            id,
            store: Store(folder.join("contents")),
            held: HeldList(folder.join("held")),
            folder,
        })
    }

    /// False once the workspace has been moved.
    pub fn is_in_place(&self) -> bool {
        identity(&self.top).is_ok_and(|id| id == self.id)
    }

    /// Makes the folder of a new run. Nothing is pruned while the file returned is open.
    pub fn begin(&self, run: &str) -> anyhow::Result<File> {
        let begin = || {
            private::create_folder(&self.store.0)?;
            let lock = File::open(&self.folder)?;
            lock.lock_shared()?;
            private::create_folder(&self.run_folder(run)).map(|()| lock)
        };
        begin().with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    pub fn run_folder(&self, run: &str) -> PathBuf {
        self.folder.join(RUNS).join(run)
    }

    /// The ids of the runs that have a record, the oldest first.
    pub fn runs(&self) -> Vec<String> {
        let names = DISK
            .list(self.folder.join(RUNS))
            .unwrap_or_default()
            .into_iter()
            .filter_map(|(name, _)| name.into_string().ok());
        let written = |run: String| {
            Some((fs::metadata(self.run_folder(&run).join(RECORD)).ok()?.modified().ok()?, run))
        };
        let mut runs = Vec::from_iter(names.filter_map(written));
        runs.sort();
        runs.into_iter().map(|(_, run)| run).collect()
    }

    /// The record of the one run whose id begins or ends with `typed`, or that of the last run.
    pub fn record(&self, typed: Option<&str>) -> anyhow::Result<Record> {
        let mut runs = self.runs();
        runs.retain(|run| typed.is_none_or(|typed| run.starts_with(typed) || run.ends_with(typed)));
        anyhow::ensure!(typed.is_none() || runs.len() < 2, "several runs match: {}", runs.join(", "));
        let record =
            runs.last().map(|run| stored::load(&self.run_folder(run).join(RECORD))).transpose()?.flatten();
        record.with_context(|| match typed {
            Some(run) => format!(
                "{} has no record of a run {run}: `sandbox receipts list` names the runs",
                self.top.display()
            ),
            None => format!("{} has no record of a run: records are kept for 14 days", self.top.display()),
        })
    }

    pub fn save(&self, record: &Record) -> anyhow::Result<()> {
        stored::save(&self.run_folder(&record.run).join(RECORD), record)
    }

    /// How the last run found things, which spares the next from reading the same files.
    pub fn latest(&self) -> PathBuf {
        self.folder.join("latest")
    }

    /// Drops what is past the bounds, here and, once a day, in other workspaces. `unfinished` runs keep all.
    pub fn prune(&self, unfinished: impl FnOnce() -> Vec<String>, has_grown: bool) -> anyhow::Result<()> {
        let (stamp, runs) = (self.folder.with_file_name("pruned"), self.runs());
        let is_due = age(&stamp).is_none_or(|age| age > DAY);
        if !is_due && !has_grown && runs.len() <= 2 * MOST_RUNS {
            return Ok(());
        }
        let (unfinished, mut folders) = (unfinished(), vec![self.folder.clone()]);
        if is_due {
            fs::write(&stamp, "")?;
            let all = DISK.list(root()?)?.into_iter().filter(|(_, kind)| kind.is_dir());
            folders = all.map(|(name, _)| self.folder.with_file_name(name)).collect();
        }
        let of = |folder: PathBuf| Self {
            store: Store(folder.join("contents")),
            held: HeldList(folder.join("held")),
            folder,
            ..self.clone()
        };
        folders.into_iter().try_for_each(|folder| of(folder).prune_alone(&unfinished))
    }

    fn prune_alone(&self, unfinished: &[String]) -> anyhow::Result<()> {
        let lock = File::open(&self.folder)?;
        if lock.try_lock().is_err() || unfinished.iter().any(|run| self.run_folder(run).exists()) {
            return Ok(());
        }
        let (mut kept, mut needed, mut size) = (Vec::new(), HashSet::new(), 0);
        for run in self.runs().into_iter().rev() {
            let file = self.run_folder(&run).join(RECORD);
            let Some(record) = stored::load::<Record>(&file)? else { continue };
            let is_young = age(&file).is_some_and(|age| age < OLDEST);
            if is_young && (kept.is_empty() || !record.is_empty() && kept.len() < MOST_RUNS && size < LARGEST)
            {
                let new = record
                    .versions()
                    .filter(|version| needed.insert(version.id.clone()))
                    .map(|it| self.store.file(it));
                let indexes = DISK
                    .list(self.run_folder(&run))?
                    .into_iter()
                    .map(|(name, _)| self.run_folder(&run).join(name));
                size += new
                    .chain(indexes)
                    .filter_map(|file| fs::metadata(file).ok())
                    .map(|it| it.len())
                    .sum::<u64>();
                kept.push(run);
            }
        }
        let dropped = DISK
            .list(self.folder.join(RUNS))?
            .into_iter()
            .filter(|(run, _)| kept.iter().all(|kept| **kept != *run));
        dropped.for_each(|(run, _)| remove_all(&self.folder.join(RUNS).join(run)));

        let held = self.held.read()?;
        needed.extend(held.iter().flat_map(|held| held.versions()).map(|version| version.id.clone()));
        match stored::load::<Before>(&self.latest()).ok().flatten().filter(|_| !kept.is_empty()) {
            Some(latest) => needed.extend(latest.files.into_values().map(|(_, version)| version.id)),
            None => DISK.remove(self.latest())?,
        }
        for (name, _) in DISK
            .list(&self.store.0)?
            .into_iter()
            .filter(|(name, _)| name.to_str().is_none_or(|id| !needed.contains(id)))
        {
            DISK.remove(self.store.0.join(name))?;
        }
        Ok(())
    }
}

fn age(file: &Path) -> Option<Duration> {
    Some(fs::metadata(file).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

const RUNS: &str = "runs";
const RECORD: &str = "record";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// git prunes what no ref leads to after two weeks, so older records could not be undone whole.
const OLDEST: Duration = DAY.saturating_mul(14);
const MOST_RUNS: usize = 50;
const LARGEST: u64 = 2 << 30;
