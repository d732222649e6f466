//! The start-up files of one run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use sandbox_runner::Covers;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Sides};
use super::exclude;
use crate::files::folder::DISK;
use crate::files::stored::{self, RawPath};
use crate::files::version::{Version, placeholder};
use crate::history::store::History;

/// Says which of some files, each with a version of it, a commit of the user's or of a remote has.
pub type Known<'a> = &'a dyn Fn(&[(PathBuf, Version)]) -> Vec<PathBuf>;

pub struct Holds {
    pub(super) history: History,
    pub(super) run: String,
    pub(super) state: State,
    /// The working trees of the user's repositories.
    trees: BTreeSet<PathBuf>,
    pub(super) covers: Option<Covers>,
    /// What no commit had when we last asked.
    pub(super) unknown: HashSet<(PathBuf, String)>,
    /// Each name on the way to a cover that gives way.
    pub names: Arc<RwLock<HashSet<OsString>>>,
    /// The host's files that we wrote, each with what it was.
    pub rewritten: Vec<(PathBuf, Option<Version>)>,
}

/// Paths are from the workspace's top.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) entries: BTreeMap<RawPath, Entry>,
    /// The name and the contents of each file at the start. They are no less the user's in a folder that was moved.
    pub(super) originals: BTreeSet<(RawPath, String)>,
    /// What is never held: it cannot be changed, or `write` names it.
    pub(super) exempt: Vec<RawPath>,
}

impl Holds {
    /// Those of a run, as far as it has got.
    pub fn open(history: &History, run: &str, trees: BTreeSet<PathBuf>) -> anyhow::Result<Self> {
        let state = stored::load(&history.run_folder(run).join(STATE))?.unwrap_or_default();
        let (unknown, names, rewritten) = Default::default();
        Ok(Self {
            history: history.clone(),
            run: run.into(),
            state,
            trees,
            covers: None,
            unknown,
            names,
            rewritten,
        })
    }

    /// The root of the entry that `path` is part of.
    pub fn entry_of(&self, path: &Path) -> Option<PathBuf> {
        let has = |root: &&Path| {
            let entry = self.state.entries.get(&RawPath::from_top(&self.history.top, root));
            entry.is_some_and(|entry| {
                !entry.skipped.iter().any(|skipped| path.starts_with(root.join(&**skipped)))
            })
        };
        path.ancestors().find(has).map(Path::to_owned).or_else(|| {
            let number: usize =
                path.strip_prefix(self.copies()).ok()?.iter().next()?.to_str()?.parse().ok()?;
            self.state
                .entries
                .iter()
                .find(|(_, entry)| entry.number == number)
                .map(|(name, _)| self.history.top.join(&**name))
        })
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.state.entries.keys().map(|name| self.history.top.join(&**name)).collect()
    }

    /// The folders in which a change to the entry at `root` would show.
    pub fn folders(&self, root: &Path) -> Vec<PathBuf> {
        let Some(entry) = self.state.entries.get(&RawPath::from_top(&self.history.top, root)) else {
            return Vec::new();
        };
        let copy = self.copies().join(entry.number.to_string());
        let (mut folders, mut waiting) =
            (vec![self.copies(), root.parent().unwrap_or(root).into()], vec![root.to_owned(), copy]);
        while let Some(folder) = waiting.pop() {
            let inner = DISK
                .list(&folder)
                .unwrap_or_default()
                .into_iter()
                .filter(|(_, kind)| kind.is_dir())
                .map(|(name, _)| folder.join(name));
            waiting.extend(
                inner.filter(|inner| !entry.skipped.iter().any(|skipped| *inner == root.join(&**skipped))),
            );
            folders.push(folder);
        }
        folders
    }

    pub fn end_sandbox(&self, step: &str, cause: &str) {
        self.covers.iter().for_each(|covers| covers.end(step, cause));
    }

    /// The sandbox is gone, and its covers with it.
    pub fn unmount(&mut self) {
        self.covers = None;
    }

    pub(super) fn sides(&self, name: &Path, number: usize) -> Sides<'_> {
        Sides {
            root: self.history.top.join(name),
            copy: self.copies().join(number.to_string()),
            copy_inside: Path::new(INSIDE).join(number.to_string()),
            store: &self.history.store,
            run: &self.run,
            covers: self.covers.as_ref(),
        }
    }

    /// A failure only lets the placeholder show in `git status`.
    pub(super) fn exclude(&self, root: &Path) {
        let is_there = DISK.read_link(root).is_ok_and(|target| target == placeholder(&self.run));
        let _ = exclude::set(root, is_there, |tree| self.trees.contains(tree));
    }

    pub(super) fn note_names(&self, name: &Path) {
        self.names.write().extend(name.iter().map(OsString::from));
    }

    pub fn copies(&self) -> PathBuf {
        self.history.run_folder(&self.run).join("copies")
    }

    pub(super) fn save(&self) -> anyhow::Result<()> {
        if self.state.entries.is_empty() && self.state.exempt.is_empty() {
            return Ok(());
        }
        stored::save(&self.history.run_folder(&self.run).join(STATE), &self.state)
    }
}

const STATE: &str = "holds";
/// Where the sandbox's first process finds the copies.
pub(super) const INSIDE: &str = "/run/sandbox/held";
