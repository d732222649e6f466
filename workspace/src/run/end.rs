//! Once nothing inside is alive: disarms, imports, holds and records, each only what differs from the start.
//!
//! Every step can be repeated, so after a failure or a crash the same steps finish the run.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::Mutex;
use sandbox_host::{HostCommands, paths};

use super::checkouts::{tracked, usually_ignored};
use super::journal::Journal;
use super::trust::known;
use crate::files::folder::{DISK, remove_all};
use crate::files::patterns::Patterns;
use crate::files::route::real_path;
use crate::files::stored::RawPath;
use crate::files::version::{Hash, Time, born, within};
use crate::git::authors::Authors;
use crate::git::disarm::{Disarming, Hazards};
use crate::git::repository::{Repository, discard, is_git_folder, locate, private_folder};
use crate::git::stage::Stage;
use crate::git::transaction::patiently;
use crate::git::user::UserConfig;
use crate::git::view::{Context, View};
use crate::git::{Phase, adopt, exchange, extras};
use crate::history::before::Before;
use crate::history::held::{Held, HeldChange};
use crate::history::record::Record;
use crate::history::store::{self, History};
use crate::holds::Holds;
use crate::notices::Notices;
use crate::walk::{Root, Survey, Walk};

/// One run's hold on the workspace.
pub struct Run {
    pub journal: Journal,
    pub history: History,
    /// A run of release 0.1.0 has none.
    pub before: Option<Before>,
    pub context: Arc<Context>,
    pub views: Vec<(Vec<PathBuf>, Mutex<View>)>,
    pub holds: Mutex<Holds>,
}

impl Run {
    /// With no view yet.
    pub fn new(journal: Journal, history: &History, before: Option<Before>) -> anyhow::Result<Self> {
        let place = |path: &Path| within(&history.top, path);
        let roots = Vec::from_iter(journal.roots.iter().map(|root| place(root)));
        let trees = BTreeSet::from_iter(
            journal.views.iter().flat_map(|(_, checkouts)| checkouts).map(|it| place(&it.tree)),
        );
        let context = Context {
            run: journal.run.clone(),
            top: history.top.clone(),
            home: real_path(&paths::home()?),
            covered: trees
                .iter()
                .cloned()
                .chain(journal.stages.iter().map(|stage| place(stage.tree())))
                .collect(),
            commands: HostCommands::new(roots.iter().cloned().chain([paths::data()?])),
            roots,
            github: Default::default(),
            authors: Authors(store::root()?.join("agents-commits")),
            notices: Notices::default(),
        };
        let holds = Mutex::new(Holds::open(history, &journal.run, trees.clone())?);
        Ok(Self {
            journal,
            history: history.clone(),
            before,
            context: Arc::new(context),
            views: Vec::new(),
            holds,
        })
    }

    pub fn add(&mut self, view: View) {
        self.views.push((view.checkouts.iter().map(|it| it.tree.to_path_buf()).collect(), Mutex::new(view)));
    }

    pub fn stages(&self) -> Vec<Stage> {
        let place = |path: &RawPath| self.place(path).into();
        self.journal
            .stages
            .iter()
            .map(|stage| Stage { host: place(&stage.host), folder: place(&stage.folder) })
            .collect()
    }

    pub fn place(&self, path: &Path) -> PathBuf {
        within(&self.history.top, path)
    }

    /// What changed after `ended` is the user's. Failures are among the notices, and then all that another try
    /// needs is still there.
    pub fn end(&self, phase: Phase, ended: Option<Time>) -> Record {
        let notices = &self.context.notices;
        let mut record = Record { run: self.journal.run.clone(), ..Record::default() };
        let Some(mut survey) = notices.check(self.disarm(phase, ended)) else { return record };
        // Inner ones first, as the outer one's index leads into them.
        let mut views = Vec::from_iter(self.views.iter().map(|(_, view)| view));
        views.sort_by_key(|view| std::cmp::Reverse(view.lock().repository.common.components().count()));
        for view in views {
            notices.check(self.import(&mut view.lock(), phase, &mut record));
        }
        let mut holds = self.holds.lock();
        notices.check(holds.finish(
            survey.startup.clone(),
            &|files| known(&self.views, &self.context, &self.history.store, phase, files),
            ended,
        ));
        let rewritten = std::mem::take(&mut holds.rewritten);
        if let Some(before) = self.before.as_ref().filter(|_| self.journal.has_workspace) {
            let is_folder = |name: &RawPath| DISK.kind(self.place(name)).is_some_and(|kind| kind.is_dir());
            let is_filled = |name: &RawPath| DISK.list(self.place(name)).is_ok_and(|it| !it.is_empty());
            let special = before.special.iter().filter(|it| it.path.is_relative());
            record.folders = special
                .filter(|it| !is_folder(&it.path) || it.is_empty && is_filled(&it.path))
                .cloned()
                .collect();
            record.gone = before
                .ignored
                .iter()
                .filter(|name| name.is_relative() && !is_folder(name))
                .cloned()
                .collect();
            self.leave_out_users_worktrees(&mut survey);
            record.changes = notices
                .check(before.changes(&self.history.top, survey, rewritten, self.journal.started, ended))
                .unwrap_or_default();
            let is_needed = |(tree, _): &&(RawPath, String)| {
                record.changes.iter().any(|it| it.was_clean && it.path.starts_with(&**tree))
            };
            record.indexes = before.indexes.iter().filter(is_needed).cloned().collect();
        }
        record.can_be_undone = self.before.as_ref().is_none_or(|before| before.can_be_undone);
        record.holds = self.history.held.read().is_ok_and(|held| held.iter().any(|it| it.run == record.run));
        if !notices.has_failure() {
            notices.check(self.history.save(&record).map(|()| self.clear(&record)));
        }
        record
    }

    /// A worktree that the host has and the view has not was added by the user, and so were its files.
    fn leave_out_users_worktrees(&self, survey: &mut Survey) {
        let is_users = |tree: &&Path| {
            locate(tree).is_some_and(|(common, _)| {
                let mut views = self.views.iter().map(|(_, view)| view.lock());
                views.any(|view| {
                    view.repository.common == common && view.checkouts.iter().all(|it| *it.tree != **tree)
                })
            })
        };
        let trees = Vec::from_iter(survey.pointers.iter().filter_map(|it| it.parent()).filter(is_users));
        survey.files.retain(|found| !trees.iter().any(|tree| found.path.starts_with(tree)));
    }

    /// Delivers the repositories that the agent made, and takes from them what could run a program.
    fn disarm(&self, phase: Phase, ended: Option<Time>) -> anyhow::Result<Survey> {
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

    fn import(&self, view: &mut View, phase: Phase, record: &mut Record) -> anyhow::Result<()> {
        let place = view.checkouts.first().map_or(view.repository.common.clone(), |it| it.tree.to_path_buf());
        patiently(|| exchange(view, phase))
            .inspect_err(|_| drop(view.pin()))
            .with_context(|| format!("cannot import the agent's git work into {}", place.display()))?;
        record.git.extend(
            view.change(&self.history.run_folder(&record.run), &format!("git-{}", record.git.len()))?,
        );

        let (store, common) = (&self.history.store, &view.repository.common);
        let held = |name: PathBuf, change| Held {
            run: record.run.clone(),
            path: RawPath::from_top(&self.history.top, &name),
            change,
        };
        let mut new = Vec::from_iter(
            Some(view.new_settings()?)
                .filter(|it| !it.is_empty())
                .map(|it| held(common.join("config"), HeldChange::Settings(it))),
        );
        for (name, version) in extras::keep(&view.inside.folder.path, store)? {
            let (path, is_new) = (common.join(&*name), view.start.extras.get(&name) != Some(&version));
            let before = if is_new { store.keep(&path, Hash::Sha1)? } else { None };
            // A file of the git folder that `read` shares leaves an empty one to mount on.
            let is_mount_point = before.is_some() && version.id == Hash::Sha1.object("blob", b"");
            if is_new && before.as_ref() != Some(&version) && !is_mount_point {
                new.push(held(path, HeldChange::File { version, before }));
            }
        }
        self.history.held.add(new)
    }

    /// Removes all that the record does not need.
    fn clear(&self, record: &Record) {
        for (common, _) in &self.journal.views {
            discard(&private_folder(&self.place(common), &record.run));
        }
        self.journal
            .private
            .iter()
            .filter(|[_, kept]| kept.ends_with(&record.run))
            .for_each(|[_, kept]| remove_all(kept));
        let folder = self.history.run_folder(&record.run);
        let _ = DISK.rename(folder.join(BEFORE), self.history.latest());
        let is_needed = |name: &str| {
            name == "record" || name.starts_with("git-") || record.indexes.iter().any(|(_, own)| own == name)
        };
        for (name, _) in DISK
            .list(&folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|(name, _)| !name.to_str().is_some_and(is_needed))
        {
            let _ = DISK.remove(folder.join(&name)).inspect_err(|_| remove_all(&folder.join(name)));
        }
    }
}

/// The file in a run's folder that holds its [`Before`].
pub const BEFORE: &str = "before";
