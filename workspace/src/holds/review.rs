//! Decides of each change to a start-up file whether the host gets it, and moves it to the right side.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use sandbox_common::startup;
use sandbox_runner::Covers;

use super::all::{Holds, Known};
use super::entry::{Entry, Sides, differences, write};
use crate::files::folder::DISK;
use crate::files::stored::RawPath;
use crate::files::version::{Files, Stamp, Time, Version, within};
use crate::history::held::{Held, HeldChange};

impl Holds {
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
}

/// How an entry's two sides differ from what is approved.
struct Look {
    name: RawPath,
    entry: Entry,
    host: Files,
    on_host: Vec<(RawPath, Option<Version>)>,
    by_agent: Vec<(RawPath, Option<Version>)>,
}

const GRACE: Duration = Duration::from_millis(150);
