//! The start-up files of one run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::RwLock;
use sandbox_common::{private, startup};
use sandbox_runner::Covers;
use serde::{Deserialize, Serialize};

use super::entry::{Cover, Entry, Sides, differences, write};
use super::exclude;
use crate::files::folder::DISK;
use crate::files::stored::{self, RawPath};
use crate::files::version::{Files, Stamp, Time, Version, placeholder, within};
use crate::history::held::{Held, HeldChange};
use crate::history::store::History;
use crate::layout::Layout;

/// Says which of some files, each with a version of it, a commit of the user's or of a remote has.
pub type Known<'a> = &'a dyn Fn(&[(PathBuf, Version)]) -> Vec<PathBuf>;

pub struct Holds {
    history: History,
    run: String,
    state: State,
    /// The working trees of the user's repositories.
    trees: BTreeSet<PathBuf>,
    covers: Option<Covers>,
    /// What no commit had when we last asked.
    unknown: HashSet<(PathBuf, String)>,
    /// Each name on the way to a cover that gives way.
    pub names: Arc<RwLock<HashSet<OsString>>>,
    /// The host's files that we wrote, each with what it was.
    pub rewritten: Vec<(PathBuf, Option<Version>)>,
}

/// Paths are from the workspace's top.
#[derive(Default, Serialize, Deserialize)]
struct State {
    entries: BTreeMap<RawPath, Entry>,
    /// The name and the contents of each file at the start. They are no less the user's in a folder that was moved.
    originals: BTreeSet<(RawPath, String)>,
    /// What is never held: it cannot be changed, or `write` names it.
    exempt: Vec<RawPath>,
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

    /// Copies the start-up files that are there, and those that earlier runs hold. The `firm` ones are folders that
    /// must stay covered whatever the agent does.
    pub fn prepare(
        &mut self,
        mut roots: Vec<PathBuf>,
        firm: &[PathBuf],
        start: &Path,
        layout: &mut Layout,
    ) -> anyhow::Result<()> {
        let (top, held) = (self.history.top.clone(), self.history.held.read()?);
        private::create_folder(&self.copies())?;
        layout.lend(INSIDE.as_ref(), &self.copies());
        let outermost = |path: &Path| {
            path.ancestors()
                .take_while(|it| *it != top)
                .filter(|it| startup::starts_at(it))
                .last()
                .map(Path::to_owned)
        };
        roots.extend(
            held.iter()
                .filter(|it| matches!(it.change, HeldChange::File { .. }))
                .filter_map(|it| outermost(&top.join(&*it.path))),
        );
        roots.extend(firm.iter().map(|path| outermost(path).unwrap_or(path.clone())));
        let mut waiting = BTreeSet::from_iter(roots);
        while let Some(root) = waiting.pop_first() {
            if !layout.is_exposed(&root) || layout.is_shared_by_name(&root) {
                self.state.exempt.push(RawPath::from_top(&top, &root));
            } else if self.entry_of(&root).is_none() && root.parent().is_some_and(Path::is_dir) {
                let is_firm = firm.iter().any(|firm| firm.starts_with(&root));
                let links = self
                    .shield(&root, is_firm, &held, start, layout)
                    .with_context(|| format!("cannot hold {}", root.display()))?;
                waiting.extend(
                    links
                        .iter()
                        .filter_map(|link| layout.resolve(link).ok())
                        .filter(|target| !top.starts_with(target)),
                );
            }
        }
        self.save()
    }

    /// Mounts the copies. Call it before the command starts.
    pub fn mount(&mut self, covers: Covers) -> anyhow::Result<()> {
        for (name, entry) in self.state.entries.clone().iter_mut().filter(|(_, entry)| entry.cover.is_some())
        {
            entry.mount(&self.sides(name, entry.number), &covers)?;
            self.note_names(name);
        }
        self.covers = Some(covers);
        Ok(())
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

    /// Asks again about what is held, since commits have come.
    pub fn reconsider(&mut self, known: Known) -> anyhow::Result<()> {
        self.unknown.clear();
        let holding = self.state.entries.iter().filter(|(_, entry)| !entry.held.is_empty());
        self.review(&Vec::from_iter(holding.map(|(name, _)| self.history.top.join(&**name))), known, None)
            .map(drop)
    }

    /// Brings the entries at `roots`, which may be new, up to date. What changed after `ended` is the user's.
    /// Returns those that have to wait a moment.
    pub fn review(
        &mut self,
        roots: &[PathBuf],
        known: Known,
        ended: Option<Time>,
    ) -> anyhow::Result<Vec<PathBuf>> {
        anyhow::ensure!(roots.is_empty() || self.history.is_in_place(), "the workspace was moved");
        let (mut waiting, mut looks, mut failure) = (Vec::new(), Vec::new(), Ok(()));
        for root in roots {
            let name = RawPath::from_top(&self.history.top, root);
            if self.state.exempt.contains(&name) || self.entry_of(root).is_some_and(|outer| outer != *root) {
                continue;
            }
            let number = self.state.entries.len();
            let skipped = Vec::from_iter(startup::plain_part(root).map(RawPath::from));
            let entry = self
                .state
                .entries
                .entry(name.clone())
                .or_insert_with(|| Entry { number, skipped, ..Entry::default() })
                .clone();
            // The call that the cover made way for must come first.
            if self.covers.is_some() && entry.lifted.is_some_and(|when| when.elapsed() < GRACE) {
                waiting.push(root.clone());
                continue;
            }
            match self.look(name, entry).with_context(|| format!("cannot check {}", root.display())) {
                Ok(look) => looks.push(look),
                Err(error) => failure = Err(error),
            }
        }
        let doubtful = looks.iter().flat_map(|look| {
            let changes = look.by_agent.iter().chain(look.on_host.iter().filter(|_| !look.entry.is_shielded));
            changes.filter_map(|(name, version)| {
                Some((within(&self.history.top.join(&*look.name), name), version.clone()?))
            })
        });
        let trusted = self.trusted(doubtful.collect(), known)?;
        for look in looks {
            let root = self.history.top.join(&*look.name);
            failure = self
                .settle(look, &trusted, ended)
                .with_context(|| format!("cannot hold {}", root.display()))
                .and(failure);
        }
        failure.map(|()| waiting)
    }

    /// Takes off the covers that would stop the agent from removing or renaming `path`. The host's side gets what
    /// the agent sees, until the next review.
    pub fn make_way(&mut self, path: &Path, is_rename: bool) -> anyhow::Result<()> {
        for root in
            self.roots().into_iter().filter(|root| root == path || is_rename && root.starts_with(path))
        {
            let name = RawPath::from_top(&self.history.top, &root);
            let Some(entry) = self.state.entries.get(&name).filter(|it| it.cover.is_some() && !it.is_firm)
            else {
                continue;
            };
            if !is_rename && !DISK.list(self.sides(&name, entry.number).copy)?.is_empty() {
                continue;
            }
            self.review(std::slice::from_ref(&root), &|_| Vec::new(), None)?;
            let Some(mut entry) = self.state.entries.get(&name).filter(|it| it.cover.is_some()).cloned()
            else {
                continue;
            };
            let held = std::mem::take(&mut entry.held);
            (entry.is_shielded, entry.lifted) = (false, Some(Instant::now()));
            self.state.entries.insert(name.clone(), entry.clone());
            self.save()?;
            let sides = self.sides(&name, entry.number);
            held.iter().try_for_each(|(name, version)| write(sides.store, &root, name, Some(version)))?;
            entry.uncover(&sides)?;
            self.list(&name, &held, &entry, Files::new())?;
            self.state.entries.insert(name, entry);
            self.save()?;
        }
        Ok(())
    }

    /// Once the agent is gone: a last review, of the `found` files too, and then the host is left as it should be.
    pub fn finish(&mut self, found: Vec<PathBuf>, known: Known, ended: Option<Time>) -> anyhow::Result<()> {
        self.unknown.clear();
        self.review(
            &Vec::from_iter(BTreeSet::from_iter(self.roots().into_iter().chain(found))),
            known,
            ended,
        )?;
        for (name, mut entry) in self.state.entries.clone() {
            let sides = self.sides(&name, entry.number);
            entry.uncover(&sides)?;
            self.exclude(&sides.root);
            entry.made.iter().rev().for_each(|made| _ = DISK.remove_folder(within(&sides.root, made)));
        }
        Ok(())
    }

    pub fn end_sandbox(&self, step: &str, cause: &str) {
        self.covers.iter().for_each(|covers| covers.end(step, cause));
    }

    /// The sandbox is gone, and its covers with it.
    pub fn unmount(&mut self) {
        self.covers = None;
    }

    /// Returns the links in it.
    fn shield(
        &mut self,
        root: &Path,
        is_firm: bool,
        held: &[Held],
        start: &Path,
        layout: &mut Layout,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let name = RawPath::from_top(&self.history.top, root);
        let mut entry = Entry { number: self.state.entries.len(), is_firm, ..Entry::default() };
        entry.skipped = layout
            .guarded_below(root)
            .iter()
            .map(|path| RawPath::from_top(root, path))
            .chain(startup::plain_part(root).map(RawPath::from))
            .collect();
        if is_too_large(root, &entry.skipped) {
            sandbox_common::text::remark(format_args!(
                "{} is too large to copy, so it is read-only (`--write` with its path shares it as it is)",
                name.display()
            ));
            layout.freeze(root);
            self.state.exempt.push(name);
            return Ok(Vec::new());
        }
        let sides = self.sides(&name, entry.number);
        entry.approved = sides.store.keep_all(root, &entry.skipped)?;
        for (path, change) in
            held.iter().filter_map(|held| Some((held.path.strip_prefix(&*name).ok()?, &held.change)))
        {
            if let HeldChange::File { version, before } = change
                && before.as_ref() == entry.approved.get(path)
            {
                entry.held.insert(path.into(), version.clone());
            }
        }
        let mut shown = entry.approved.clone();
        shown.extend(entry.held.clone());
        let is_folder = DISK.kind(root).map_or(!shown.contains_key(Path::new("")), |kind| kind.is_dir());
        let is_plain_file = shown.len() == 1
            && shown.get(Path::new("")).is_some_and(|it| !it.is_link())
            && !entry.approved.values().any(Version::is_link);
        if is_plain_file
            || is_folder
                && !shown.contains_key(Path::new(""))
                && (is_firm || !shown.is_empty() || root.exists())
        {
            let needed = [PathBuf::new()]
                .into_iter()
                .chain(startup::plain_part(root).map(PathBuf::from))
                .filter(|_| is_folder);
            entry.made = needed.filter(|name| DISK.kind(within(root, name)).is_none()).map(RawPath).collect();
            entry.made.iter().try_for_each(|name| DISK.create_folder(within(root, name)))?;
            if !is_folder && DISK.kind(root).is_none() {
                DISK.create_link(root, &placeholder(&self.run))?;
                self.exclude(root);
            }
            entry.fill_copy(&sides, &shown, &[], is_folder)?;
            entry.cover = Cover::of(root);
            // A second name of a file, or the folder that the command starts in, is a way past the mount.
            let has_one_name = |name: &RawPath| {
                DISK.status(within(root, name)).ok().flatten().is_none_or(|it| it.st_nlink == 1)
            };
            entry.is_shielded = !start.starts_with(root) && entry.approved.keys().all(has_one_name);
            if is_firm {
                layout.pin(root.parent().unwrap_or(root));
            }
        } else {
            entry.held.clear();
        }
        let links = entry
            .approved
            .iter()
            .filter(|(_, version)| version.is_link())
            .map(|(name, _)| within(root, name))
            .collect();
        let originals = entry
            .approved
            .iter()
            .filter_map(|(name, it)| Some((within(root, name).file_name()?.into(), it.id.clone())));
        self.state.originals.extend(originals);
        self.state.entries.insert(name, entry);
        Ok(links)
    }

    fn look(&self, name: RawPath, mut entry: Entry) -> anyhow::Result<Look> {
        let sides = self.sides(&name, entry.number);
        let host = sides.store.keep_all(&sides.root, &entry.skipped)?;
        let copy = entry.cover.map(|_| sides.store.keep_all(&sides.copy, &entry.skipped)).transpose()?;
        let on_host = differences(&entry.approved, &host);
        let was_reached =
            || sides.covers.is_some_and(|covers| covers.was_reached(&sides.root).unwrap_or(false));
        entry.is_shielded &= entry.is_cover_in_place(&sides.root) && (on_host.is_empty() || !was_reached());
        let by_agent = copy.map(|copy| differences(&entry.approved, &copy)).unwrap_or_default();
        Ok(Look { name, entry, host, on_host, by_agent })
    }

    fn trusted(
        &mut self,
        mut doubtful: Vec<(PathBuf, Version)>,
        known: Known,
    ) -> anyhow::Result<HashSet<(PathBuf, String)>> {
        let accepted = if doubtful.is_empty() { Vec::new() } else { self.history.held.contents()?.accepted };
        let is_users = |(path, version): &mut (PathBuf, Version)| {
            self.state.originals.contains(&(path.file_name().unwrap_or_default().into(), version.id.clone()))
                || accepted.contains(&(RawPath::from_top(&self.history.top, path), version.clone()))
        };
        let mut trusted: HashSet<_> =
            doubtful.extract_if(.., is_users).map(|(path, version)| (path, version.id)).collect();
        doubtful.retain(|(path, version)| !self.unknown.contains(&(path.clone(), version.id.clone())));
        // The answer names paths, so each path is asked about once at a time.
        while !doubtful.is_empty() {
            let mut paths = HashSet::new();
            let asked = Vec::from_iter(doubtful.extract_if(.., |(path, _)| paths.insert(path.clone())));
            let known = HashSet::<_>::from_iter(known(&asked));
            for (path, version) in asked {
                if known.contains(&path) { &mut trusted } else { &mut self.unknown }
                    .insert((path, version.id));
            }
        }
        Ok(trusted)
    }

    fn settle(
        &mut self,
        look: Look,
        trusted: &HashSet<(PathBuf, String)>,
        ended: Option<Time>,
    ) -> anyhow::Result<()> {
        let Look { name, mut entry, host, on_host, by_agent } = look;
        let look_name = name.clone();
        let (sides, mut rewritten) = (self.sides(&name, entry.number), Vec::new());
        let path = |name: &Path| within(&sides.root, name);
        let passes = |name: &Path, version: &Option<Version>| {
            version.as_ref().is_none_or(|it| trusted.contains(&(path(name), it.id.clone())))
        };
        let is_later = |name: &Path| {
            ended
                .zip(DISK.status(path(name)).ok().flatten())
                .is_some_and(|(ended, it)| Stamp::of(&it).changed > ended)
        };
        let (mut by_agent, mut shows_all) =
            (BTreeMap::from_iter(by_agent), entry.is_cover_in_place(&sides.root));
        let approve = |entry: &mut Entry, name: &RawPath, version: &Option<Version>| match version {
            Some(version) => entry.approved.insert(name.clone(), version.clone()),
            None => entry.approved.remove(name),
        };

        let (users, intruders): (Vec<_>, Vec<_>) = on_host
            .into_iter()
            .partition(|(name, it)| entry.is_shielded || passes(name, it) || is_later(name));
        for (name, version) in &users {
            approve(&mut entry, name, version);
            // The user's edit wins over the agent's, unless that is held and so takes nothing from them.
            if by_agent.get(name).is_none_or(|agents| passes(name, agents)) {
                by_agent.remove(name);
                shows_all &= entry.cover.is_none() || entry.write_copy(&sides, name, version.as_ref())?;
            }
        }
        let intruders: Files =
            intruders.into_iter().filter_map(|(name, version)| Some((name, version?))).collect();
        // Written on the host's side, it was not made from the version that is held, so that is kept too.
        let replaced = intruders
            .keys()
            .filter_map(|name| Some((within(&look_name, name), by_agent.get(name).cloned()??)));
        let earlier = replaced.map(|(path, version)| Held {
            run: self.run.clone(),
            path: path.with_added_extension(format!("~{}~", &version.id[..6])).into(),
            change: HeldChange::File { version, before: None },
        });
        self.history.held.add(earlier.collect())?;
        for (name, version) in &intruders {
            by_agent.insert(name.clone(), Some(version.clone()));
            shows_all &= entry.cover.is_none() || entry.write_copy(&sides, name, Some(version))?;
        }
        let (released, held): (Vec<_>, Vec<_>) =
            by_agent.into_iter().partition(|(name, version)| passes(name, version));
        let held: Files = held.into_iter().filter_map(|(name, version)| Some((name, version?))).collect();
        // Listed before the host's side changes, so that a crash loses none.
        self.list(&name, &entry.held, &entry, held.clone())?;
        entry.held = held;

        let mut intruders = Vec::from_iter(intruders.into_keys());
        if let Some(covers) = sides.covers {
            if entry.cover.is_some() && !shows_all {
                entry.uncover(&sides)?;
            }
            if entry.cover.is_none() && (entry.is_firm || !intruders.is_empty()) {
                intruders = self.cover_anew(&mut entry, &sides, covers, host, intruders)?;
            }
        }
        for name in &intruders {
            rewritten.push((path(name), entry.approved.get(name).cloned()));
            entry.restore(&sides, name)?;
        }
        if !intruders.is_empty() && entry.approved.is_empty() && entry.made.is_empty() {
            entry.made.push(RawPath::default());
        }
        for (name, version) in &released {
            rewritten.push((path(name), approve(&mut entry, name, version)));
            write(sides.store, &sides.root, name, version.as_ref())?;
        }
        if entry.cover.is_none() {
            entry.held.clear();
        }
        self.exclude(&sides.root);
        self.rewritten.extend(rewritten);
        self.note_names(&name);
        if self.state.entries.insert(name, entry.clone()) == Some(entry) { Ok(()) } else { self.save() }
    }

    /// Returns the intruders that are still on the host's side.
    fn cover_anew(
        &self,
        entry: &mut Entry,
        sides: &Sides,
        covers: &Covers,
        mut host: Files,
        intruders: Vec<RawPath>,
    ) -> anyhow::Result<Vec<RawPath>> {
        if entry.is_firm && DISK.kind(&sides.root).is_none() {
            DISK.create_folder(&sides.root)?;
            entry.made.push(RawPath::default());
        }
        let is_folder = DISK.kind(&sides.root).is_some_and(|kind| kind.is_dir());
        // A file cannot be mounted on a folder, nor the other way round.
        if entry.approved.keys().chain(entry.held.keys()).any(|name| name.as_os_str().is_empty() == is_folder)
        {
            return Ok(intruders);
        }
        host.extend(entry.held.clone());
        if let Some(plain) = startup::plain_part(&sides.root)
            .filter(|it| is_folder && DISK.kind(sides.root.join(it)).is_none())
        {
            DISK.create_folder(sides.root.join(plain))?;
            entry.made.extend([RawPath::default(), plain.into()]);
        }
        entry.fill_copy(sides, &host, &intruders, is_folder)?;
        // Without its cover, the change is still held. It only stops working inside.
        let covered = if is_folder { entry.mount(sides, covers) } else { entry.swap_file(sides, covers) };
        entry.cover = entry.cover.filter(|_| covered.is_ok());
        Ok(if covered.is_ok() && !is_folder { Vec::new() } else { intruders })
    }

    /// Changes what the list of held files has for one entry from `old` to `new`.
    fn list(&self, root: &RawPath, old: &Files, entry: &Entry, new: Files) -> anyhow::Result<()> {
        if *old == new {
            return Ok(());
        }
        let is = |held: &Held, name: &Path, wanted: &Version| {
            *held.path == within(root, name)
                && matches!(&held.change, HeldChange::File { version, .. } if version == wanted)
        };
        self.history.held.change(|list| {
            // What an earlier run held stays beneath this run's version, for an undo to uncover.
            let is_gone = |held: &Held, name: &RawPath, version: &Version| match new.get(name) {
                None => is(held, name, version) || *held.path == within(root, name) && held.run != self.run,
                Some(new) => new != version && held.run == self.run && is(held, name, version),
            };
            list.held.retain(|held| !old.iter().any(|(name, version)| is_gone(held, name, version)));
            for (name, version) in new.iter().filter(|(name, version)| old.get(*name) != Some(version)) {
                list.held.retain(|held| !is(held, name, version));
                let change =
                    HeldChange::File { version: version.clone(), before: entry.approved.get(name).cloned() };
                list.held.push(Held { run: self.run.clone(), path: within(root, name).into(), change });
            }
        })
    }

    fn sides(&self, name: &Path, number: usize) -> Sides<'_> {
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
    fn exclude(&self, root: &Path) {
        let is_there = DISK.read_link(root).is_ok_and(|target| target == placeholder(&self.run));
        let _ = exclude::set(root, is_there, |tree| self.trees.contains(tree));
    }

    fn note_names(&self, name: &Path) {
        self.names.write().extend(name.iter().map(OsString::from));
    }

    pub fn copies(&self) -> PathBuf {
        self.history.run_folder(&self.run).join("copies")
    }

    fn save(&self) -> anyhow::Result<()> {
        if self.state.entries.is_empty() && self.state.exempt.is_empty() {
            return Ok(());
        }
        stored::save(&self.history.run_folder(&self.run).join(STATE), &self.state)
    }
}

/// How an entry's two sides differ from what is approved.
struct Look {
    name: RawPath,
    entry: Entry,
    host: Files,
    on_host: Vec<(RawPath, Option<Version>)>,
    by_agent: Vec<(RawPath, Option<Version>)>,
}

fn is_too_large(root: &Path, skipped: &[RawPath]) -> bool {
    let (mut waiting, mut count, mut size) = (vec![root.to_owned()], 0, 0);
    while let Some(path) = waiting.pop().filter(|_| count <= MOST_FILES) {
        if !skipped.iter().any(|skipped| root.join(&**skipped) == path) {
            (count, size) = (count + 1, size + DISK.status(&path).ok().flatten().map_or(0, |it| it.st_size));
            waiting.extend(DISK.list(&path).unwrap_or_default().into_iter().map(|(name, _)| path.join(name)));
        }
    }
    count > MOST_FILES || size > MOST_BYTES
}

const STATE: &str = "holds";
/// Where the sandbox's first process finds the copies.
const INSIDE: &str = "/run/sandbox/held";
const GRACE: Duration = Duration::from_millis(150);
const MOST_FILES: usize = 5_000;
const MOST_BYTES: i64 = 64 << 20;
