//! Finishes the runs of one workspace that crashed, or whose end failed.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use sandbox_common::text::remark;
use serde::Deserialize;

use super::journal::{Journal, Unfinished, VERSION};
use super::outcome::Outcome;
use super::released::Released;
use super::resume::resume;
use crate::files::folder::identity;
use crate::git::Phase;
use crate::git::repository::private_folder;
use crate::history::store::History;
use crate::notices::with_progress;

/// What [`recover`] found.
#[derive(Default)]
pub struct Recovered {
    pub count: usize,
    /// The runs that are under way or belong elsewhere.
    pub others: Vec<Journal>,
    /// Whether a run is under way in this workspace.
    pub is_busy: bool,
}

/// Fails if one of them still cannot be finished.
pub fn recover(history: &History) -> anyhow::Result<Recovered> {
    let mut recovered = Recovered::default();
    for unfinished in Unfinished::all()? {
        let file = unfinished.file.path.display().to_string();
        let (journal, released) = match parse(&unfinished.contents) {
            Ok(parsed) => parsed,
            Err(error) => {
                remark(format_args!(
                    "cannot read {file}: {error}. Look for that run's work in its repository's .git/sandbox, then remove the file"
                ));
                continue;
            }
        };
        match workspace_of(&journal, history).filter(|_| !unfinished.is_alive) {
            Some(history) => {
                remark(format_args!(
                    "run {} in {} did not end properly: finishing it",
                    journal.run,
                    history.top.display()
                ));
                let ended = unfinished.ended(journal.started);
                with_progress("finishing that run", || finish(journal, released.as_ref(), &history, ended))
                    .with_context(|| format!("the agent's work is still kept. Mend that and run `sandbox workspace recover`, or give it up by removing {file}"))?;
                unfinished.file.remove()?;
                recovered.count += 1;
            }
            None => {
                recovered.is_busy |= journal.workspace == history.id;
                // What now has the path of a workspace that is gone is no part of it.
                let is_there =
                    || journal.version == 1 || identity(&journal.top).is_ok_and(|id| id == journal.workspace);
                recovered.others.extend((unfinished.is_alive || is_there()).then_some(journal));
            }
        }
    }
    Ok(recovered)
}

fn parse(contents: &[u8]) -> anyhow::Result<(Journal, Option<Released>)> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice::<Versioned>(contents)?.version {
        1 => Ok(serde_json::from_slice::<Released>(contents)
            .map(|released| (released.journal(), Some(released)))?),
        VERSION => Ok((serde_json::from_slice(contents)?, None)),
        version => bail!("it has format version {version}, which needs a newer sandbox"),
    }
}

/// The run's workspace, if that is this one, under any name, or overlaps with it.
fn workspace_of(journal: &Journal, here: &History) -> Option<History> {
    let has_its_view = journal.views.iter().any(|(common, _)| {
        common.is_relative() && private_folder(&here.top.join(&**common), &journal.run).exists()
    });
    if journal.workspace == here.id || journal.version == 1 && has_its_view {
        return Some(here.clone());
    }
    let is_shared = |path: &Path| {
        journal.roots.iter().any(|root| root.as_os_str().is_empty() && path.starts_with(&*journal.top))
    };
    let overlaps = is_shared(&here.top)
        || journal.top.starts_with(&here.top) && crate::git::repository::locate(&here.top).is_some();
    History::of(&journal.top)
        .ok()
        .filter(|its| overlaps && (journal.version == 1 || its.id == journal.workspace))
}

fn finish(
    journal: Journal,
    released: Option<&Released>,
    history: &History,
    ended: Option<crate::files::version::Time>,
) -> anyhow::Result<()> {
    let _lock = history.begin(&journal.run)?;
    let Some(run) = resume(journal, released, history)? else { return Ok(()) };
    let record = run.end(Phase::Recovery, ended);
    run.context.notices.print();
    if run.context.notices.has_failure() {
        return Err(anyhow!("run {} cannot be finished", record.run));
    }
    Outcome::of(history, &record, &Default::default()).print();
    Ok(())
}
