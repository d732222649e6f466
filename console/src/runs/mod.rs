//! The runs that have logs here, live and past.

mod follow;
mod index;
mod run;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::RwLock;
use sandbox_receipts::LogFile;
use sandbox_receipts::report::Report;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::index::{Index, Shared};
use self::run::Run;
use crate::reply::Problem;

/// A summary of each log, which a thread keeps up to date.
pub struct Runs(Arc<Shared>);

impl Runs {
    pub fn follow(
        folders: Vec<PathBuf>,
        keys: Vec<PathBuf>,
        state: PathBuf,
        changes: watch::Sender<()>,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { index: RwLock::default(), keys, state, changes });
        shared.trust().map_err(io::Error::other)?;
        follow::start(folders, shared.clone())?;
        Ok(Self(shared))
    }

    /// Enough for the page to know when to ask for more.
    pub fn brief(&self) -> Value {
        let index = self.0.index.read();
        let live = index.runs.values().filter(|run| run.is_live).count();
        json!({ "live": live, "revisions": index.revisions, "unread": index.unread, "problem": index.problem })
    }

    /// The live runs, with their latest calls.
    pub fn live(&self) -> Vec<Value> {
        newest_first(&self.0.index.read(), |run| run.is_live).into_iter().map(Run::in_full).collect()
    }

    /// One page of the past runs that hold every word of `query`, and how many do in all.
    pub fn past(&self, query: &str, from: usize) -> (Vec<Value>, usize) {
        let (index, query) = (self.0.index.read(), query.to_lowercase());
        let words: Vec<_> = query.split_whitespace().take(MOST_WORDS).collect();
        let found = newest_first(&index, |run| !run.is_live && words.iter().all(|word| run.mentions(word)));
        (found.iter().skip(from).take(PAGE).map(|run| run.in_brief()).collect(), found.len())
    }

    /// What the run with this name is about, if its log is here and trusted.
    pub fn context(&self, name: &str) -> Value {
        self.0.index.read().runs.values().find_map(|run| run.context(name)).unwrap_or_default()
    }

    /// The page that `sandbox receipts report` would write. This blocks.
    pub fn report(&self, id: &str) -> Result<Vec<u8>, Problem> {
        let path =
            self.0.index.read().runs.iter().find(|(_, run)| run.id == id).map(|(path, _)| path.clone());
        let path =
            path.ok_or(Problem::Other(StatusCode::NOT_FOUND, "This run's log is no longer here.".into()))?;
        self.write_report(&path).map_err(Problem::unavailable)
    }

    fn write_report(&self, path: &Path) -> anyhow::Result<Vec<u8>> {
        let (log, mut report, mut page) =
            (LogFile::open(path, &self.0.trust()?)?, Report::new()?, Vec::new());
        report.add_log(&log);
        for call in log.calls() {
            report.add_call(&call?)?;
        }
        report.write_html(&mut page)?;
        Ok(page)
    }
}

fn newest_first(index: &Index, is_wanted: impl Fn(&Run) -> bool) -> Vec<&Run> {
    let mut runs: Vec<_> = index.runs.values().filter(|run| is_wanted(run)).collect();
    runs.sort_unstable_by(|one, other| (other.started, &other.id).cmp(&(one.started, &one.id)));
    runs
}

const PAGE: usize = 50;
const MOST_WORDS: usize = 20;
