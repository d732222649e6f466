//! Finds the repositories that the agent could write directly, and disarms them.
//!
//! Nothing is deleted: a file that could make git run a program is renamed to `NAME.untrusted`.

use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::config::{Config, Setting};
use super::journal::Record;
use super::{disk, settings, view};
use crate::layout::real_path;
use sandbox_common::text::remark;

/// One pass over what a run could write, once nothing inside is alive.
pub struct Sweep<'a> {
    record: &'a Record,
    set_aside: Vec<PathBuf>,
    failures: Vec<anyhow::Error>,
}

/// Where a folder lies.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    WorkingTree,
    /// In a git folder from before the run, where only what changed is suspect.
    OldGitFolder,
    /// In a git folder that the agent may have made, be it by renaming older files.
    NewGitFolder,
}

impl<'a> Sweep<'a> {
    /// A sweep after the run that `record` describes.
    pub fn new(record: &'a Record) -> Self {
        Self { record, set_aside: Vec::new(), failures: Vec::new() }
    }

    /// Disarms every repository under `root` that has no view.
    pub fn tree(&mut self, root: &Path) {
        self.walk(root, Place::WorkingTree);
    }

    /// Disarms a private folder. After that it holds only plain files and folders, if it is a git
    /// folder, and can be read without care.
    pub fn private(&mut self, folder: &Path, is_git_folder: bool) -> anyhow::Result<()> {
        let mut sweep = Self::new(self.record);
        sweep.walk(folder, if is_git_folder { Place::NewGitFolder } else { Place::WorkingTree });
        sweep.failures.into_iter().next().map_or(Ok(()), Err)
    }

    /// Disarms a folder that is about to become a git folder of the host, whatever it looks like now.
    pub fn adopted(&self, folder: &Path) -> io::Result<()> {
        Self::new(self.record).disarm(folder, Place::NewGitFolder)
    }

    /// Says what was set aside, and what could not be checked.
    pub fn report(self) {
        for file in self.set_aside.iter().take(MOST_REPORTED) {
            remark(format_args!("set aside, as it could make git run a program: {}", file.display()));
        }
        if let Some(more) = self.set_aside.len().checked_sub(MOST_REPORTED).filter(|more| *more > 0) {
            remark(format_args!("set aside {more} more, all named *{SUFFIX}"));
        }
        for failure in self.failures.iter().take(MOST_REPORTED) {
            remark(format_args!("{failure:#}. Do not run git there before you have looked"));
        }
    }

    fn walk(&mut self, root: &Path, place: Place) {
        let mut waiting = vec![(root.to_owned(), place, true)];
        while let Some((folder, place, parent_changed)) = waiting.pop() {
            let visit = disk::unless_missing(self.visit(&folder, place, parent_changed, &mut waiting));
            self.failures.extend(visit.with_context(|| format!("cannot check {}", folder.display())).err());
        }
    }

    fn visit(
        &mut self,
        folder: &Path,
        mut place: Place,
        parent_changed: bool,
        waiting: &mut Vec<(PathBuf, Place, bool)>,
    ) -> io::Result<()> {
        let metadata = fs::symlink_metadata(folder)?;
        if !metadata.is_dir() || self.is_covered(folder) {
            return Ok(());
        }
        let changed = self.record.saw_change(&metadata);
        // Most folders have none below them and gained no name: there, only `.git` can have changed.
        if metadata.nlink() == 2 && !changed && place == Place::WorkingTree {
            return self.check_pointer(&folder.join(".git"), false);
        }
        // The agent must not be able to hide a folder by locking us out. If it is another user's,
        // the agent could not write there either.
        if changed && metadata.mode() & 0o700 != 0o700 {
            let _ = fs::set_permissions(folder, Permissions::from_mode(metadata.mode() | 0o700));
        }
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };

        let names: Vec<_> = entries.iter().map(fs::DirEntry::file_name).collect();
        let has = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        let is_dot_git = folder.file_name().is_some_and(is_dot_git);
        let is_git_folder = is_dot_git
            || has("HEAD") && has("commondir")
            || has("objects") && has("refs") && ["HEAD", "config", "hooks"].into_iter().any(has);
        if is_git_folder && place != Place::NewGitFolder {
            // Renaming a folder to `.git` changes the one above it too.
            let may_be_new = changed && (parent_changed || !is_dot_git);
            place = if may_be_new { Place::NewGitFolder } else { Place::OldGitFolder };
        }

        for (entry, name) in entries.iter().zip(&names) {
            let kind = entry.file_type()?;
            if kind.is_dir() {
                // A folder that only resembles a git folder may be a working tree as well.
                let is_gits =
                    !is_git_folder || is_dot_git || GIT_SUBFOLDERS.iter().any(|known| name == known);
                waiting.push((entry.path(), if is_gits { place } else { Place::WorkingTree }, changed));
            } else if self::is_dot_git(name) {
                self.check_pointer(&entry.path(), place == Place::NewGitFolder)?;
            } else if !kind.is_file()
                && place != Place::WorkingTree
                && self.is_suspect(&entry.metadata()?, place)
            {
                self.set_aside(&entry.path())?;
            }
        }
        if is_git_folder { self.disarm(folder, place) } else { Ok(()) }
    }

    fn disarm(&mut self, git_folder: &Path, place: Place) -> io::Result<()> {
        let suspect = |sweep: &Self, path: &Path| {
            fs::symlink_metadata(path).is_ok_and(|file| sweep.is_suspect(&file, place))
        };
        // git writes this only in COMMON/worktrees/NAME. Any other could lead to settings that we did not see as such.
        let commondir = git_folder.join("commondir");
        let common = git_folder.parent().filter(|it| it.ends_with("worktrees")).and_then(Path::parent);
        let is_usual = || {
            common.is_some_and(|common| common.join("HEAD").is_file())
                && disk::read_text(&commondir).is_ok_and(|it| it == "../..")
        };
        if suspect(self, &commondir) && !is_usual() {
            self.set_aside(&commondir)?;
        }
        for file in ["config", "config.worktree"].map(|name| git_folder.join(name)) {
            if suspect(self, &file) {
                self.filter_config(&file)?;
            }
        }
        // Their lists of what to do next can hold commands.
        for folder in ["rebase-merge", "rebase-apply", "sequencer"].map(|name| git_folder.join(name)) {
            if suspect(self, &folder)
                || disk::names(&folder)?.iter().any(|name| suspect(self, &folder.join(name)))
            {
                self.set_aside(&folder)?;
            }
        }
        let hooks = git_folder.join("hooks");
        // A folder that was renamed to `hooks` brings files that did not change.
        let all_are_suspect = suspect(self, &hooks);
        if all_are_suspect && !hooks.is_symlink() {
            fs::set_permissions(&hooks, Permissions::from_mode(0o755))?;
        }
        // git's hooks have no dot in their names, unlike its samples and what we set aside.
        for name in disk::names(&hooks)?.iter().filter(|name| !name.as_encoded_bytes().contains(&b'.')) {
            if all_are_suspect || suspect(self, &hooks.join(name)) {
                self.set_aside(&hooks.join(name))?;
            }
        }
        let objects = git_folder.join("objects");
        if !objects.is_dir() && !disk::exists(&git_folder.join("commondir")) && disk::exists(&objects) {
            // git would accept a plain file here, and such a folder is one that the walk skips.
            self.set_aside(&objects)?;
        } else if suspect(self, &git_folder.join(view::ALTERNATES)) {
            self.filter_alternates(&objects)?;
        }
        Ok(())
    }

    fn filter_config(&mut self, file: &Path) -> io::Result<()> {
        let Ok(config) = Config::read(file) else { return self.set_aside(file) };
        let harmless = config.0.iter().filter(|setting| settings::is_harmless(setting));
        // The run's own credential in a URL is of no use to the host.
        let clean =
            |setting: &Setting| Setting { value: settings::public_url(&setting.value), ..setting.clone() };
        let kept = Config(harmless.map(clean).collect());
        // git finds a submodule's working tree without this setting, so it is not missed.
        if kept.0.len() + config.among(&["core.worktree"]).count() == config.0.len() {
            disk::remove(file)?;
        } else {
            self.set_aside(file)?;
        }
        // Written anew in any case, so that git cannot read more into it than we did.
        fs::write(file, kept.to_string())
    }

    /// Borrowing from elsewhere on the host would show those objects to the next run.
    fn filter_alternates(&mut self, objects: &Path) -> io::Result<()> {
        let file = objects.join("info/alternates");
        let named = view::alternates(objects)?;
        let on_host = |folder: &PathBuf| {
            real_path(
                &folder
                    .strip_prefix(view::LENT)
                    .map_or_else(|_| folder.clone(), |rest| Path::new("/").join(rest)),
            )
        };
        let kept: Vec<_> = named.iter().map(on_host).filter(|folder| self.is_ours(folder)).collect();
        if kept.len() == named.len() {
            disk::remove(&file)?
        } else {
            self.set_aside(&file)?
        }
        fs::write(file, view::alternates_file(&kept))
    }

    /// A `.git` that is not a folder must lead to one that is swept or covered.
    fn check_pointer(&mut self, pointer: &Path, is_new: bool) -> io::Result<()> {
        let Some(metadata) = fs::symlink_metadata(pointer).ok().filter(|found| !found.is_dir()) else {
            return Ok(());
        };
        let target = match metadata.is_file() {
            true => disk::read_pointer(pointer).ok().flatten().map(|target| real_path(&target)),
            false => pointer.canonicalize().ok().filter(|target| target.is_dir()),
        };
        let is_suspect = is_new || self.record.saw_change(&metadata);
        let is_sound = match target {
            Some(target) => !target.starts_with(&self.record.homes) && (!is_suspect || self.is_ours(&target)),
            None => !is_suspect,
        };
        if is_sound { Ok(()) } else { self.set_aside(pointer) }
    }

    fn set_aside(&mut self, file: &Path) -> io::Result<()> {
        if file.as_os_str().to_string_lossy().ends_with(SUFFIX) {
            return Ok(());
        }
        let mut aside = file.as_os_str().to_owned();
        aside.push(SUFFIX);
        if disk::exists(aside.as_ref()) {
            aside.push(format!("-{}{SUFFIX}", sandbox_common::random::hex::<4>()));
        }
        fs::rename(file, &aside)?;
        self.set_aside.push(aside.into());
        Ok(())
    }

    fn is_suspect(&self, file: &Metadata, place: Place) -> bool {
        place == Place::NewGitFolder || self.record.saw_change(file)
    }

    fn is_ours(&self, path: &Path) -> bool {
        self.record.is_writable(path) || self.record.covers(path)
    }

    /// The git folders behind views, and the private folders of other runs beside our own.
    fn is_covered(&self, folder: &Path) -> bool {
        self.record.views.iter().any(|view| view.host == folder)
            || self.record.stages.iter().any(|stage| stage.folder.parent() == Some(folder))
    }
}

fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

const GIT_SUBFOLDERS: &[&str] = &["objects", "refs", "logs", "info", "hooks", "lfs", "modules", "worktrees"];
pub const SUFFIX: &str = ".untrusted";
const MOST_REPORTED: usize = 10;
