//! One start-up file or folder, and its private copy.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::FileType;
use sandbox_runner::Covers;
use serde::{Deserialize, Serialize};

use crate::files::folder::{DISK, remove_all};
use crate::files::stored::RawPath;
use crate::files::version::{Files, Store, Version, placeholder, within};
use crate::git::index::Index;

/// Its files are named from its root, so a single file has an empty name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Names the copy.
    pub number: usize,
    /// What the host is to have.
    pub approved: Files,
    /// What the agent has in the place of that, as far as the list of held files knows.
    pub held: Files,
    /// What lies in it and is no part of it: hidden files, and repositories.
    pub skipped: Vec<RawPath>,
    pub cover: Option<Cover>,
    /// Whether the agent has never had the host's side within reach.
    pub is_shielded: bool,
    /// Whether the cover stays, though the agent wants to remove it.
    pub is_firm: bool,
    /// The folders that were made on the host only to mount on.
    pub made: Vec<RawPath>,
    #[serde(skip)]
    pub lifted: Option<Instant>,
}

/// A mount of the copy, with the inode of the folder that it lies on or, for a file, in.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cover {
    File(u64),
    Folder(u64),
}

/// Where an entry's two sides are.
pub struct Sides<'a> {
    pub root: PathBuf,
    pub copy: PathBuf,
    /// The copy, as the sandbox's first process finds it.
    pub copy_inside: PathBuf,
    pub store: &'a Store,
    pub run: &'a str,
    /// `None` while there is no sandbox.
    pub covers: Option<&'a Covers>,
}

impl Entry {
    /// Whether what the cover was mounted on is still there.
    pub fn is_cover_in_place(&self, root: &Path) -> bool {
        self.cover.is_some() && self.cover == Cover::of(root)
    }

    /// Makes the copy hold `files`. Those named in `taken` are the host's very files, which the agent may have open.
    pub fn fill_copy(
        &self,
        sides: &Sides,
        files: &Files,
        taken: &[RawPath],
        is_folder: bool,
    ) -> io::Result<()> {
        remove_all(&sides.copy);
        DISK.remove(&sides.copy)?;
        let mut folders = Vec::from_iter(is_folder.then(PathBuf::new));
        while let Some(name) = folders.pop() {
            DISK.create_folder(within(&sides.copy, &name))?;
            let inner = DISK.list(within(&sides.root, &name))?.into_iter().filter(|(_, kind)| kind.is_dir());
            folders.extend(
                inner
                    .map(|(inner, _)| name.join(inner))
                    .filter(|_| !self.skipped.iter().any(|it| **it == *name)),
            );
        }
        for name in self
            .skipped
            .iter()
            .filter(|name| DISK.kind(sides.root.join(&***name)).is_some_and(|it| !it.is_dir()))
        {
            DISK.write(sides.copy.join(&**name), "")?;
        }
        for (name, version) in files {
            match DISK.file(within(&sides.root, name))?.filter(|_| taken.contains(name)) {
                Some(file) => Index::keep(Some(&file), &within(&sides.copy, name))?,
                None => sides.store.create(version, &within(&sides.copy, name))?,
            }
        }
        Ok(())
    }

    /// Mounts the copy on what the host has now.
    pub fn mount(&mut self, sides: &Sides, covers: &Covers) -> anyhow::Result<()> {
        self.cover = Cover::of(&sides.root);
        if !matches!(self.cover, Some(Cover::Folder(_))) {
            return Ok(covers.keep(&sides.copy_inside, &sides.root)?);
        }
        for name in self.skipped.iter().filter(|name| DISK.kind(sides.copy.join(&***name)).is_some()) {
            covers.mirror(&sides.root.join(&**name), &sides.copy_inside.join(&**name))?;
        }
        Ok(covers.cover(&sides.copy_inside, &sides.root)?)
    }

    /// Gives the host the approved version of a single file, and the agent the copy, both in one step.
    pub fn swap_file(&mut self, sides: &Sides, covers: &Covers) -> anyhow::Result<()> {
        DISK.replace(&sides.root, |draft| {
            self.create_approved(sides, draft)?;
            covers.cover(&sides.copy_inside, draft).map_err(io::Error::other)
        })?;
        self.mount(sides, covers)
    }

    /// Makes the host's file of this name the approved one.
    pub fn restore(&self, sides: &Sides, name: &Path) -> io::Result<()> {
        match self.cover {
            Some(Cover::File(_)) if sides.covers.is_some() && name.as_os_str().is_empty() => {
                DISK.replace(&sides.root, |draft| self.create_approved(sides, draft))
            }
            _ => write(sides.store, &sides.root, name, self.approved.get(name)),
        }
    }

    /// Changes one file of the copy. `false` if the mount cannot show it.
    pub fn write_copy(&self, sides: &Sides, name: &Path, version: Option<&Version>) -> io::Result<bool> {
        match (self.cover, version) {
            (Some(Cover::Folder(_)), _) if !name.as_os_str().is_empty() => {
                write(sides.store, &sides.copy, name, version).map(|()| true)
            }
            (Some(Cover::File(_)), Some(version))
                if !version.is_link() && DISK.kind(&sides.copy) == Some(FileType::RegularFile) =>
            {
                std::fs::set_permissions(&sides.copy, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
                sides.store.fill(version, &mut File::options().write(true).open(&sides.copy)?).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Takes the cover off. From then on the agent reaches the host's side.
    pub fn uncover(&mut self, sides: &Sides) -> anyhow::Result<()> {
        if self.cover.take().is_some() {
            sides.covers.iter().try_for_each(|covers| covers.uncover(&sides.root))?;
        }
        self.is_shielded = false;
        if DISK.read_link(&sides.root).is_ok_and(|target| target == placeholder(sides.run)) {
            DISK.remove(&sides.root)?;
        }
        Ok(())
    }

    fn create_approved(&self, sides: &Sides, path: &Path) -> io::Result<()> {
        match self.approved.get(Path::new("")) {
            Some(version) => sides.store.create(version, path),
            None => DISK.create_link(path, &placeholder(sides.run)),
        }
    }
}

impl Cover {
    /// What a cover at `root` would be now.
    pub fn of(root: &Path) -> Option<Self> {
        let status = DISK.status(root).ok()??;
        match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => Some(Self::Folder(status.st_ino)),
            _ => Some(Self::File(DISK.status(root.parent()?).ok()??.st_ino)),
        }
    }
}

/// Puts a version at `name` in `root`, or removes the file with the folders that it leaves empty.
pub fn write(store: &Store, root: &Path, name: &Path, version: Option<&Version>) -> io::Result<()> {
    store.restore(version, &within(root, name))?;
    let _ = name
        .ancestors()
        .skip(1)
        .take_while(|it| version.is_none() && !it.as_os_str().is_empty())
        .all(|it| DISK.remove_folder(root.join(it)));
    Ok(())
}

/// What `other` has in the place of `files`, removals first.
pub fn differences(files: &Files, other: &Files) -> Vec<(RawPath, Option<Version>)> {
    let names = BTreeSet::from_iter(files.keys().chain(other.keys()))
        .into_iter()
        .filter(|name| files.get(*name) != other.get(*name));
    let mut differences = Vec::from_iter(names.map(|name| (name.clone(), other.get(name).cloned())));
    differences.sort_by_key(|(_, version)| version.is_some());
    differences
}
