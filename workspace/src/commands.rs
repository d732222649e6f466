//! What `sandbox workspace` does.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use sandbox_receipts::RunId;

use crate::history::held::Held;
use crate::history::listing::{self, ChangedFile};
use crate::history::record::Record;
use crate::history::store::History;
use crate::history::{accept, undo};
use crate::layout::{Layout, real_path};
use crate::notices::{Notices, with_progress};
use crate::run::recover;

/// The workspace of a folder, with nothing left to recover.
pub struct Workspace {
    history: History,
    /// How many runs had to be finished first.
    pub recovered: usize,
    is_busy: bool,
}

/// What a run, an undo or an acceptance did.
pub struct Report {
    pub run: String,
    pub files: Vec<ChangedFile>,
    /// A line for each ref that moved.
    pub refs: Vec<String>,
    record: Record,
    held: Vec<Held>,
}

impl Workspace {
    /// That which a run in `directory` has or, in a folder below one without a repository, the nearest above.
    pub fn of(directory: &Path) -> anyhow::Result<Self> {
        let top = crate::top::of(directory, &Layout::system()?);
        let is_repository = crate::git::repository::locate(&top).is_some();
        let others = directory.ancestors().take_while(|it| !is_repository || it.starts_with(&top));
        let mut known = [top.as_path()].into_iter().chain(others).filter_map(|top| History::of(top).ok());
        let history = known.find(|it| it.folder.exists()).map_or_else(|| History::of(&top), Ok)?;
        let recovered = recover(&history)?;
        Ok(Self { history, recovered: recovered.count, is_busy: recovered.is_busy })
    }

    pub fn top(&self) -> &Path {
        &self.history.top
    }

    /// What one run changed. For the last, all that is held comes with it, whichever run held it.
    pub fn changes(&self, run: Option<&str>) -> anyhow::Result<Report> {
        let mut held = self.history.held.read()?;
        let record = match self.history.record(run) {
            // The first run may be under way.
            Err(_) if run.is_none() && !held.is_empty() => Record::default(),
            record => record?,
        };
        held.retain(|held| run.is_none() || held.run == record.run);
        self.report(record, held)
    }

    /// What an undo of this run would take back.
    pub fn undoable(&self, run: Option<&str>) -> anyhow::Result<Report> {
        ensure!(!self.is_busy, "an agent is still at work in {}: end its run first", self.top().display());
        self.changes(Some(&self.history.record(run)?.run))
    }

    /// The newest run before this one that changed anything.
    pub fn last_with_changes(&self) -> Option<String> {
        self.history
            .runs()
            .into_iter()
            .rev()
            .find(|run| self.history.record(Some(run)).is_ok_and(|it| !it.is_empty()))
    }

    /// What is held at or below `paths`, or all of it.
    pub fn held(&self, paths: &[PathBuf]) -> anyhow::Result<Report> {
        let mut held = self.history.held.read()?;
        // The last part may be a link, such as our own placeholder.
        let real = |path: &PathBuf| {
            path.parent()
                .zip(path.file_name())
                .map_or_else(|| real_path(path), |(folder, name)| real_path(&folder.join(".")).join(name))
        };
        let is_at = |held: &Held, path: &PathBuf| self.top().join(&*held.path).starts_with(real(path));
        for path in paths {
            ensure!(
                held.iter().any(|held| is_at(held, path)),
                "nothing is held at {}: `sandbox workspace changes` lists what is",
                path.display()
            );
        }
        held.retain(|held| paths.is_empty() || paths.iter().any(|path| is_at(held, path)));
        self.report(Record::default(), held)
    }

    /// What a file held before and after, as far as that can still be had and is at most `largest` bytes.
    pub fn contents(&self, file: &ChangedFile, largest: u64) -> [Option<Vec<u8>>; 2] {
        listing::contents(&self.history, file, largest)
    }

    /// Returns what it did, and whether that was all. It says on stderr what it spared or could not do.
    pub fn undo(&self, run: &Report) -> anyhow::Result<(Report, bool)> {
        let (notices, id) = (Notices::default(), RunId::generate().to_string());
        let record = with_progress("restoring the workspace", || {
            undo::undo(&self.history, &run.record, &id, &notices)
        });
        notices.print();
        Ok((self.report(record?, Vec::new())?, !notices.has_failure()))
    }

    /// Accepts exactly what `held` shows.
    pub fn accept(&self, held: Report) -> anyhow::Result<Report> {
        self.report(accept::accept(&self.history, held.held, &RunId::generate().to_string())?, Vec::new())
    }

    fn report(&self, record: Record, held: Vec<Held>) -> anyhow::Result<Report> {
        Ok(Report {
            run: record.run.clone(),
            files: listing::list(&self.history, &record, &held)?,
            refs: listing::moved_refs(&record),
            record,
            held,
        })
    }
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.record.is_empty()
    }
}
