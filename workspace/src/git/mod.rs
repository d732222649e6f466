//! Keeps the hooks and settings that the agent writes away from the host's git.
//!
//! A repository that is known at the start is covered by a private [`View`]. When the run ends,
//! the agent's work is checked and imported from it. Any other repository in a writable folder is
//! found by a [`Sweep`] at the end, and disarmed. A [`Journal`] on disk lets the next run do both
//! after a crash.

mod config;
mod discover;
mod disk;
mod host;
mod import;
mod index;
mod journal;
mod refs;
mod settings;
mod stage;
mod sweep;
mod user;
mod view;

use std::path::Path;

use anyhow::Context;

pub use self::discover::remote_urls;
use self::discover::{Discovery, Repository};
use self::journal::{Journal, Record};
use self::stage::Stage;
use self::sweep::Sweep;
pub use self::user::SYSTEM_CONFIG;
use self::user::UserConfig;
use self::view::View;
use super::layout::Layout;
use sandbox_common::text::remark;

/// The private git state of one run. Dropping it imports the agent's work, so it must outlive
/// every process inside.
pub struct Git {
    record: Record,
    journal: Journal,
}

impl Git {
    /// Finishes what crashed runs left, then covers the repositories that `layout` shows.
    pub fn cover(layout: &mut Layout, state: &Path, github_host: &str) -> anyhow::Result<Self> {
        let journals = state.join("workspaces");
        let running = Journal::recover(&journals, finish)?;
        let found = Discovery::of(layout, &running)?;

        let mut git = Self { record: Record::new(layout), journal: Journal::new(journals) };
        let user = UserConfig::read(found.own.as_ref(), layout.home());
        user.carry_over(layout, github_host)?;
        for repository in &found.repositories {
            git.cover_repository(repository, layout)
                .with_context(|| format!("cannot make a private view of {}", repository.common.display()))?;
        }
        for repository in found.repositories.iter().chain(&found.own) {
            user.guard(repository, layout)?;
        }
        for vacancy in &found.vacancies {
            git.record.stages.extend(Stage::create(vacancy, &git.record.run, layout)?);
        }
        git.journal.write(&git.record)?;
        Ok(git)
    }

    /// Call this before the command starts.
    pub fn wait_until_ready(&mut self) -> anyhow::Result<()> {
        let copies = self.record.views.iter_mut().flat_map(|view| view.copying.drain(..));
        copies
            .map(disk::Copying::finish)
            .fold(Ok(()), Result::and)
            .context("cannot copy the repository's index")
    }

    fn cover_repository(&mut self, repository: &Repository, layout: &mut Layout) -> anyhow::Result<()> {
        match View::create(repository, &self.record.run, layout)? {
            Some(view) => self.record.views.push(view),
            None => View::show_read_only(repository, layout)?,
        }
        Ok(())
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        let _ = self.wait_until_ready();
        finish(&self.record);
        self.journal.remove();
    }
}

/// Brings the agent's work to the host. One failure does not hold up the rest, and what could not
/// be imported stays on disk.
fn finish(record: &Record) {
    let mut sweep = Sweep::new(record);
    for stage in &record.stages {
        report(stage.finish(&mut sweep), &stage.folder);
    }
    // Before any index is imported: an entry there can lead the host's git into a nested repository.
    record.roots().for_each(|root| sweep.tree(root));
    let mut views: Vec<&View> = record.views.iter().collect();
    views.sort_by_key(|view| std::cmp::Reverse(view.host.components().count()));
    for view in views {
        report(import::import(view, record, &mut sweep), &view.folder);
    }
    sweep.report();
}

fn report(outcome: anyhow::Result<()>, folder: &Path) {
    match outcome {
        Ok(()) => disk::discard(folder),
        Err(error) => remark(format_args!("{error:#}. The agent's work is kept in {}", folder.display())),
    }
}
