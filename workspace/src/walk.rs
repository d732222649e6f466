//! One walk over the shared folders, at a run's start and again at its end.
//!
//! It costs about what `git status` does: a file that git's index vouches for is only counted, and in an ignored
//! folder it looks for nothing but repositories.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::{Condvar, Mutex};
use rustix::fs::{AtFlags, FileType, fstat, statat};
use sandbox_common::startup;

use crate::files::folder::{DISK, DRAFT, entries, unless_missing, unlock_folder};
use crate::files::patterns::Patterns;
use crate::files::stored::RawPath;
use crate::files::version::{Hash, Stamp, Time, Version};
use crate::git::index::Listing;
use crate::git::repository::is_git_folder;

pub struct Walk<'a> {
    /// Paths that are not the agent's to change, or that are roots of their own.
    pub skipped: &'a HashSet<PathBuf>,
    /// Folders that count as ignored, whatever the lists say now.
    pub ignored: &'a HashSet<PathBuf>,
    pub hide: &'a Patterns,
    /// Called for a folder with a `.git`. It gives what git knows of the files, if the checkout is the user's.
    pub enter: &'a (dyn Fn(&Path) -> anyhow::Result<Option<Tracked>> + Sync),
    /// A folder that was locked since then is unlocked.
    pub since: Option<Time>,
}

/// A checkout, as the walk needs it.
pub struct Tracked {
    pub tree: PathBuf,
    pub common: PathBuf,
    pub listing: Listing,
    pub ignore: Patterns,
}

/// Where a walk begins.
pub struct Root {
    pub path: PathBuf,
    /// `None` to look only for repositories, unless the folder is a checkout.
    pub ignore: Option<Patterns>,
}

/// What a walk found.
#[derive(Default)]
pub struct Survey {
    /// The files that may differ from what git has.
    pub files: Vec<Found>,
    /// The tracked files that are not there.
    pub missing: Vec<(PathBuf, Version)>,
    pub checkouts: Vec<Arc<Tracked>>,
    /// The git folders of all other repositories, and the files and links named `.git`.
    pub git_folders: Vec<PathBuf>,
    pub pointers: Vec<PathBuf>,
    /// The outermost start-up files and folders.
    pub startup: Vec<PathBuf>,
    /// Files in which projects keep credentials, each with what git has for it.
    pub settings: Vec<(PathBuf, Option<Version>)>,
    /// What `hide` matches, and the tracked files among or in those.
    pub hidden: Vec<PathBuf>,
    pub hidden_tracked: Vec<PathBuf>,
    /// The folders whose files were looked at, the special ones among them, and those whose files were not.
    pub folders: Vec<PathBuf>,
    pub special: Vec<Special>,
    pub ignored: Vec<PathBuf>,
    pub failures: Vec<anyhow::Error>,
}

/// A folder that restoring its files would not make as it was: it is empty, or private.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Special {
    pub path: RawPath,
    pub mode: u32,
    pub is_empty: bool,
}

pub struct Found {
    pub path: PathBuf,
    pub mode: u32,
    pub stamp: Stamp,
    pub hash: Hash,
    pub tracked: Option<Version>,
    pub is_ignored: bool,
}

/// A folder to visit.
#[derive(Clone)]
struct Visit {
    path: PathBuf,
    depth: Depth,
    /// The checkout, its entries in this folder, and the length of their common start.
    tracked: Option<(Arc<Tracked>, Range<usize>, usize)>,
    ignore: Patterns,
    is_ignored: bool,
    is_startup: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Files,
    /// Only repositories, unless this folder is a checkout of the user's.
    Checkout,
    Repositories,
}

impl Walk<'_> {
    pub fn run(&self, roots: Vec<Root>) -> Survey {
        let visit = |Root { path, ignore }| {
            let depth = if ignore.is_some() { Depth::Files } else { Depth::Checkout };
            Visit {
                path,
                depth,
                tracked: None,
                ignore: ignore.unwrap_or_default(),
                is_ignored: false,
                is_startup: false,
            }
        };
        let (mut waiting, mut survey) = (Vec::from_iter(roots.into_iter().map(visit)), Survey::default());
        // A small project is done before a thread would have started.
        while let Some(visit) =
            (survey.folders.len() + waiting.len() < FEW_FOLDERS).then(|| waiting.pop()).flatten()
        {
            self.visit(visit, &mut waiting, &mut survey);
        }
        let threads = if waiting.is_empty() {
            0
        } else {
            std::thread::available_parallelism().map_or(1, |it| it.get().min(8))
        };
        let queue = (Mutex::new((waiting, 0)), Condvar::new());
        std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(|| self.work(&queue))));
            workers.into_iter().for_each(|it| {
                survey.add(it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            });
        });
        for Tracked { tree, listing, .. } in survey.checkouts.iter().map(Arc::as_ref) {
            survey.missing.extend(
                listing.missing().map(|(path, version)| (tree.join(OsStr::from_bytes(path)), version)),
            );
        }
        survey
    }

    /// `queue` holds the folders that wait, and the number that are being visited.
    fn work(&self, (queue, wake): &(Mutex<(Vec<Visit>, usize)>, Condvar)) -> Survey {
        let (mut survey, mut found, mut queue) = (Survey::default(), Vec::new(), queue.lock());
        loop {
            if let Some(visit) = queue.0.pop() {
                queue.1 += 1;
                parking_lot::MutexGuard::unlocked(&mut queue, || self.visit(visit, &mut found, &mut survey));
                queue.0.append(&mut found);
                queue.1 -= 1;
                wake.notify_all();
            } else if queue.1 == 0 {
                return survey;
            } else {
                wake.wait(&mut queue);
            }
        }
    }

    fn visit(&self, visit: Visit, waiting: &mut Vec<Visit>, survey: &mut Survey) {
        let path = visit.path.clone();
        let outcome =
            self.look(visit, waiting, survey).with_context(|| format!("cannot check {}", path.display()));
        survey.failures.extend(outcome.err());
    }

    fn look(&self, mut visit: Visit, waiting: &mut Vec<Visit>, survey: &mut Survey) -> anyhow::Result<()> {
        let Some(folder) = self.open(&visit.path)? else {
            visit.tracked.iter().for_each(|(tracked, range, _)| tracked.listing.pass(range.clone()));
            survey.ignored.push(visit.path);
            return Ok(());
        };
        // Most folders have none below them. Two names then tell all that a list of thousands could.
        let mut names =
            match visit.depth == Depth::Repositories && self.hide.is_empty() && fstat(&folder)?.st_nlink == 2
            {
                true => [".git", "HEAD"]
                    .iter()
                    .filter_map(|name| Some((name.into(), kind(&folder, name.as_ref())?)))
                    .collect(),
                false => entries(&folder)?,
            };
        let has = |wanted: &str| names.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        if visit.path.file_name().is_some_and(is_dot_git) || has("HEAD") && is_git_folder(&visit.path) {
            survey.git_folders.push(visit.path.clone());
        }
        let has_ignore_list = has(".gitignore");
        if visit.depth != Depth::Repositories
            && has(".git")
            && let Some(tracked) = (self.enter)(&visit.path)?
        {
            names.retain(|(name, _)| name != ".git" && visit.path.join(name) != tracked.common);
            let tracked = Arc::new(tracked);
            visit.tracked.iter().for_each(|(outer, range, _)| outer.listing.pass(range.clone()));
            (visit.depth, visit.ignore, visit.is_ignored) = (Depth::Files, tracked.ignore.clone(), false);
            visit.tracked = Some((tracked.clone(), tracked.listing.all(), 0));
            survey.checkouts.push(tracked);
        }
        match visit.depth {
            Depth::Files if has_ignore_list => {
                let list = DISK.read(visit.path.join(".gitignore")).ok().flatten();
                visit.ignore = visit.ignore.with(&visit.path, &list.unwrap_or_default());
            }
            Depth::Checkout => survey.ignored.push(visit.path.clone()),
            _ => {}
        }
        if visit.depth == Depth::Files {
            survey.folders.push(visit.path.clone());
            let (mode, is_empty) = (fstat(&folder)?.st_mode & 0o7777, names.is_empty());
            survey.special.extend((is_empty || mode & 0o007 == 0).then(|| Special {
                path: visit.path.clone().into(),
                mode,
                is_empty,
            }));
        }
        names
            .into_iter()
            .try_for_each(|(name, kind)| self.meet(&visit, &folder, name, kind, waiting, survey))?;
        Ok(())
    }

    fn meet(
        &self,
        above: &Visit,
        folder: &OwnedFd,
        name: OsString,
        kind: FileType,
        waiting: &mut Vec<Visit>,
        survey: &mut Survey,
    ) -> io::Result<()> {
        let (path, is_folder) = (above.path.join(&name), kind.is_dir());
        let tracked = above
            .tracked
            .as_ref()
            .map(|(tracked, range, length)| (&tracked.listing, tracked, range, *length));
        let listed = tracked
            .filter(|_| !is_folder)
            .and_then(|(listing, _, range, length)| listing.meet(range, length, name.as_bytes()));
        let inner = tracked.filter(|_| is_folder).map(|(listing, tracked, range, length)| {
            (tracked.clone(), listing.below(range, length, name.as_bytes()), length + name.len() + 1)
        });
        // A pattern such as `secrets/**` matches what is in a folder, and so hides all of it.
        let is_hidden = !self.hide.is_empty()
            && !is_dot_git(&name)
            && (self.hide.matches(&path, is_folder)
                || is_folder && self.hide.matches(&path.join("\u{1}"), false));
        if is_hidden || self.skipped.contains(&path) || name.as_bytes().starts_with(DRAFT.as_bytes()) {
            inner.iter().for_each(|(tracked, range, _)| tracked.listing.pass(range.clone()));
            if is_hidden {
                let within = inner.iter().flat_map(|(it, range, _)| {
                    it.listing.paths(range.clone()).map(|path| it.tree.join(OsStr::from_bytes(path)))
                });
                survey.hidden_tracked.extend(within.chain(listed.map(|_| path.clone())));
                survey.hidden.push(path);
            }
            return Ok(());
        }
        let is_close = above.depth == Depth::Files && !is_dot_git(&name);
        let is_plain_part =
            above.is_startup && startup::plain_part(&above.path).is_some_and(|plain| name == plain);
        let starts = is_close && !above.is_startup && startup::starts_at(&path);
        survey.startup.extend(starts.then(|| path.clone()));

        if is_folder {
            let is_startup = starts || above.is_startup && !is_plain_part;
            let is_ignored = is_close
                && (above.is_ignored || above.ignore.matches(&path, true) || self.ignored.contains(&path));
            let depth = match is_close {
                false => Depth::Repositories,
                true if is_ignored
                    && !is_startup
                    && !is_plain_part
                    && inner.as_ref().is_none_or(|(_, range, _)| range.is_empty()) =>
                {
                    Depth::Checkout
                }
                true => Depth::Files,
            };
            waiting.push(Visit {
                path,
                depth,
                tracked: inner.filter(|_| depth == Depth::Files),
                ignore: above.ignore.clone(),
                is_ignored,
                is_startup,
            });
        } else if is_dot_git(&name) {
            survey.pointers.push(path);
        } else if is_close && matches!(kind, FileType::RegularFile | FileType::Symlink) {
            let Some(status) =
                unless_missing(statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into))?
            else {
                return Ok(());
            };
            let (stamp, listed) = (Stamp::of(&status), tracked.map(|it| it.0).zip(listed));
            let version = || listed.and_then(|(listing, entry)| listing.version(entry));
            survey
                .settings
                .extend(crate::blank::may_hold_credentials(&name).then(|| (path.clone(), version())));
            if !listed.is_some_and(|(listing, entry)| listing.is_clean(entry, stamp)) {
                let is_ignored = listed.is_none() && (above.is_ignored || above.ignore.matches(&path, false));
                let hash = tracked.map(|it| it.0.hash).unwrap_or_default();
                survey.files.push(Found {
                    path,
                    mode: status.st_mode,
                    stamp,
                    hash,
                    tracked: version(),
                    is_ignored,
                });
            }
        }
        Ok(())
    }

    /// `None` if it is gone, or closed to us and so to the agent.
    fn open(&self, folder: &Path) -> io::Result<Option<OwnedFd>> {
        let is_locked = |since| {
            DISK.status(folder)
                .ok()
                .flatten()
                .is_some_and(|it| it.st_mode & 0o500 != 0o500 && Stamp::of(&it).changed >= since)
        };
        let open = || DISK.open_folder(folder.join("."));
        match open().or_else(|error| {
            self.since
                .filter(|since| is_locked(*since))
                .map(|_| unlock_folder(folder))
                .ok_or(error)
                .and_then(|()| open())
        }) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
            outcome => outcome,
        }
    }
}

impl Survey {
    /// Forgets all that lies in one of these folders.
    pub fn leave_out(&mut self, folders: &HashSet<PathBuf>) {
        if !self.git_folders.iter().any(|folder| folders.contains(folder)) {
            return;
        }
        let stays = |path: &Path| !path.ancestors().any(|above| folders.contains(above));
        self.files.retain(|found| stays(&found.path));
        self.special.retain(|folder| stays(&folder.path));
        [&mut self.git_folders, &mut self.pointers, &mut self.folders]
            .into_iter()
            .for_each(|it| it.retain(|path| stays(path)));
    }

    fn add(&mut self, mut other: Self) {
        self.files.append(&mut other.files);
        self.special.append(&mut other.special);
        self.checkouts.append(&mut other.checkouts);
        self.settings.append(&mut other.settings);
        self.failures.append(&mut other.failures);
        self.paths().into_iter().zip(other.paths()).for_each(|(own, other)| own.append(other));
    }

    fn paths(&mut self) -> [&mut Vec<PathBuf>; 7] {
        let Self { git_folders, pointers, startup, hidden, hidden_tracked, folders, ignored, .. } = self;
        [git_folders, pointers, startup, hidden, hidden_tracked, folders, ignored]
    }
}

fn kind(folder: &OwnedFd, name: &OsStr) -> Option<FileType> {
    statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(|status| FileType::from_raw_mode(status.st_mode))
}

fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

const FEW_FOLDERS: usize = 32;
