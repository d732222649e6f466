//! The last walk, and the repositories that the agent made or could write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use sandbox_host::paths;

use super::checkouts::{tracked, usually_ignored};
use super::state::Run;
use super::trust::known;
use crate::files::folder::DISK;
use crate::files::patterns::Patterns;
use crate::files::route::real_path;
use crate::files::stored::RawPath;
use crate::files::version::{Hash, Time, born, within};
use crate::git::disarm::{Disarming, Hazards};
use crate::git::repository::{Repository, is_git_folder, locate};
use crate::git::user::UserConfig;
use crate::git::{Phase, adopt};
use crate::history::before::Before;
use crate::history::held::{Held, HeldChange};
use crate::walk::{Root, Survey, Walk};

impl Run {
    /// Delivers the repositories that the agent made, and takes from them what could run a program.
    pub(super) fn disarm(&self, phase: Phase, ended: Option<Time>) -> anyhow::Result<Survey> {
        let private = Vec::from_iter(self.journal.private.iter().cloned());
        let mut moves = Vec::new();
        for (_, view) in &self.views {
            let view = &mut *view.lock();
            // A failure shows in the import. Until then, these only help to tell the user's content.
            let _ = view.objects.import(&view.git);
            adopt::worktrees(view, &private)?;
            moves.extend(adopt::submodules(view)?);
        }
        for [from, to] in moves {
            self.disarm_before_moving(&from, &to, true)?;
            DISK.rename(&from, &to).with_context(|| format!("cannot fill {}", to.display()))?;
        }
        for stage in self.stages() {
            let destination = stage.destination(&self.journal.run);
            self.disarm_before_moving(&stage.folder, &destination, stage.host.ends_with(".git"))?;
            stage.deliver(&destination, &self.context.notices)?;
        }

        let mut survey = self.walk()?;
        // A repository that was made after the run is the user's, and so is all in it.

        let is_older = |path: &&PathBuf| ended.zip(born(path)).is_none_or(|(ended, born)| born <= ended);
        let found = HashSet::from_iter(survey.git_folders.iter().cloned());
        let [folders, pointers] = [&survey.git_folders, &survey.pointers]
            .map(|all| Vec::from_iter(all.iter().filter(is_older).cloned()));
        self.disarm_all(&folders, &pointers, &found, phase, &|path| path.to_owned())?;
        survey
            .failures
            .pop()
            .map_or(Ok(survey), |error| Err(error.context("do not run git there before you have looked")))
    }

    fn disarm_before_moving(&self, from: &Path, to: &Path, is_git_folder: bool) -> anyhow::Result<()> {
        let (nothing, hide) = (HashSet::new(), Patterns::default());
        let walk = Walk {
            skipped: &nothing,
            ignored: &nothing,
            hide: &hide,
            enter: &|_| Ok(None),
            since: Some(self.journal.started),
        };
        let mut survey = walk.run(vec![Root { path: from.into(), ignore: None }]);
        survey.failures.pop().map_or(Ok(()), Err)?;
        let folders =
            BTreeSet::from_iter(survey.git_folders.into_iter().chain(is_git_folder.then(|| from.to_owned())));
        let destination =
            |path: &Path| path.strip_prefix(from).map_or_else(|_| path.to_owned(), |rest| within(to, rest));
        let sound = folders.iter().map(|folder| destination(folder)).collect();
        // Its pointers are checked in their place, where they lead somewhere.
        self.disarm_all(&Vec::from_iter(folders), &[], &sound, Phase::Live, &destination)
    }

    fn disarm_all(
        &self,
        folders: &[PathBuf],
        pointers: &[PathBuf],
        sound: &HashSet<PathBuf>,
        phase: Phase,
        destination: &dyn Fn(&Path) -> PathBuf,
    ) -> anyhow::Result<()> {
        let (history, mut older) = (&self.history, Hazards::default());
        if self.before.is_none() {
            folders
                .iter()
                .chain(pointers)
                .try_for_each(|path| older.record(path, Some(self.journal.started)))?;
        }
        let commons = Vec::from_iter(self.journal.views.iter().map(|(common, _)| self.place(common)));
        let is_sound = |folder: &Path| {
            sound.contains(folder)
                || commons.iter().any(|common| folder.starts_with(common))
                    && (is_git_folder(folder) || folder.join("commondir").exists())
        };
        let is_known = |path: &Path| {
            let is_in_a_view = || {
                path.parent()
                    .and_then(crate::git::repository::top_of)
                    .is_some_and(|tree| self.views.iter().any(|(trees, _)| trees.iter().any(|it| it == tree)))
            };
            let version = || history.store.keep(path, Hash::Sha1).ok().flatten();
            phase != Phase::Live
                && !path.iter().any(|part| part == ".git")
                && is_in_a_view()
                && version().is_some_and(|version| {
                    !known(&self.views, &self.context, &history.store, phase, &[(path.into(), version)])
                        .is_empty()
                })
        };
        let before = self.before.as_ref().map_or(&older, |before| &before.hazards);
        let mut disarming = Disarming {
            context: &self.context,
            before,
            started: self.journal.started,
            is_sound: &is_sound,
            is_known: &is_known,
            destination,
            set_aside: Vec::new(),
        };
        let mut outcome = Ok(());
        for (path, is_folder) in
            folders.iter().map(|it| (it, true)).chain(pointers.iter().map(|it| (it, false)))
        {
            let done = if is_folder { disarming.folder(path) } else { disarming.pointer(path) };
            outcome = done
                .with_context(|| {
                    format!("cannot check {}: do not run git there before you have looked", path.display())
                })
                .and(outcome);
        }
        let mut held = Vec::new();
        for [path, aside] in disarming.set_aside {
            let [name, aside_name] =
                [&path, &aside].map(|it| RawPath::from_top(&history.top, &destination(it)));
            self.context.notices.add(
                "aside",
                format!("set aside, as it could make git run a program: {}", aside_name.display()),
            );
            let change = |version| HeldChange::Aside { version, aside: aside_name };
            held.extend(history.store.keep(&aside, Hash::Sha1)?.map(|it| Held {
                run: self.journal.run.clone(),
                path: name,
                change: change(it),
            }));
        }
        history.held.add(held).and(outcome)
    }

    /// Compares with the indexes of the start, which stand for each file that git vouched for then.
    fn walk(&self) -> anyhow::Result<Survey> {
        let (top, home, nothing) = (&self.history.top, &self.context.home, Before::default());
        let before = self.before.as_ref().unwrap_or(&nothing);
        let own =
            top.ancestors().find_map(locate).and_then(|(common, _)| Repository::open(&common, home).ok());
        let user = UserConfig::read(own.as_ref(), home);
        let adopted =
            self.views.iter().flat_map(|(_, view)| view.lock().checkouts.clone()).map(|it| it.tree.0);
        let adopted = Vec::from_iter(
            adopted.filter(|tree| !self.context.is_writable(tree) && !self.context.covered.contains(tree)),
        );
        let is_project = |path: &Path| path == top && self.journal.has_workspace;
        let is_inner = |path: &Path| self.journal.has_workspace && path != top && path.starts_with(top);
        let roots = self.context.roots.iter().filter(|path| !is_inner(path)).chain(&adopted);
        let ignore = |path: &PathBuf| {
            (is_project(path) || adopted.contains(path)).then(|| usually_ignored(path, &user))
        };
        let roots = Vec::from_iter(roots.map(|path| Root { path: path.clone(), ignore: ignore(path) }));

        let commons = self.journal.views.iter().map(|(common, _)| common);
        // Other runs keep their stages beside ours.
        let stages = self
            .journal
            .stages
            .iter()
            .filter_map(|stage| stage.folder.parent().map(RawPath::from))
            .collect::<Vec<_>>();
        let skipped = before
            .skipped
            .iter()
            .chain(commons)
            .chain(&stages)
            .map(|path| self.place(path))
            .chain(roots.iter().map(|it| it.path.clone()));
        let skipped = skipped.chain([paths::state()?, paths::data()?].map(|it| real_path(&it))).collect();
        let indexes = std::collections::HashMap::<_, _>::from_iter(
            before.indexes.iter().map(|(tree, name)| (self.place(tree), name)),
        );
        let enter = |tree: &Path| {
            let Some((name, (common, _))) = indexes.get(tree).zip(locate(tree)) else { return Ok(None) };
            tracked(
                tree,
                &Repository::open(&common, home)?,
                &self.history.run_folder(&self.journal.run).join(name),
                &user,
            )
            .map(Some)
        };
        let ignored = before.ignored.iter().map(|path| self.place(path)).collect();
        Ok(Walk {
            skipped: &skipped,
            ignored: &ignored,
            hide: &Patterns::default(),
            enter: &enter,
            since: Some(self.journal.started),
        }
        .run(roots))
    }
}
