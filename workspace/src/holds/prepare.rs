//! Copies and covers the start-up files that are there when a run starts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sandbox_common::{private, startup};
use sandbox_runner::Covers;

use super::all::{Holds, INSIDE};
use super::entry::{Cover, Entry};
use crate::files::folder::DISK;
use crate::files::stored::RawPath;
use crate::files::version::{Version, placeholder, within};
use crate::history::held::{Held, HeldChange};
use crate::layout::Layout;

impl Holds {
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

const MOST_FILES: usize = 5_000;
const MOST_BYTES: i64 = 64 << 20;
