//! A mount in the agent's home needs an empty file or folder to stand on. These are taken away again.
//!
//! Removing one would undo the mount of any other run with that home, so the last run to leave does it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sandbox_common::private;
use sandbox_runner::MountKind;

use super::plan::Layout;
use crate::files::route::real_path;

/// A run's use of a home. Drop it once nothing inside is alive.
pub struct MountPoints {
    home: PathBuf,
    /// Paths in the home, each ended by a zero byte. Every run that uses the home holds a shared lock on it.
    list: File,
    list_path: PathBuf,
}

impl Layout {
    /// Notes what the mounts so far will leave in the home. Call it last.
    pub fn note_mount_points(&self) -> anyhow::Result<Option<MountPoints>> {
        let Some(home) = self.home_outside() else { return Ok(None) };
        let inside = self.home_inside();
        let mounts = self.mounts.iter().filter(|mount| !matches!(mount.kind, MountKind::Copy(_)));
        let targets = mounts.filter_map(|mount| mount.target.strip_prefix(&inside).ok());
        let noted = MountPoints::note(home, targets);
        noted.map(Some).with_context(|| format!("cannot prepare the agent's home {}", home.display()))
    }
}

impl MountPoints {
    fn note<'a>(home: &Path, targets: impl Iterator<Item = &'a Path>) -> io::Result<Self> {
        // No agent's name starts with a dot.
        let name = format!(".{}.mount-points-1", home.file_name().unwrap_or_default().display());
        let list_path = home.with_file_name(name);
        let list = private::options().append(true).create(true).open(&list_path)?;
        let mut points = Self { home: home.to_owned(), list, list_path };
        points.remove_if_alone();
        points.list.lock_shared()?;

        let mut missing: Vec<_> = targets.flat_map(Path::ancestors).collect();
        missing.sort();
        missing.dedup();
        missing.retain(|path| home.join(path).symlink_metadata().is_err());
        let text: Vec<_> = missing.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect();
        points.list.write_all(&text.concat()).map(|()| points)
    }

    fn remove_if_alone(&mut self) {
        if self.list.try_lock().is_err() {
            return;
        }
        let text = fs::read(&self.list_path).unwrap_or_default();
        let mut paths: Vec<_> = text.split(|&byte| byte == 0).filter(|path| !path.is_empty()).collect();
        paths.sort();
        for path in paths.into_iter().rev().map(|path| self.home.join(std::ffi::OsStr::from_bytes(path))) {
            let Ok(found) = path.symlink_metadata() else { continue };
            // The agent may have put a link on the way, or something of its own at the end.
            let is_in_home = path.parent().is_some_and(|folder| real_path(folder) == folder);
            if is_in_home && (found.is_dir() || found.is_symlink() || found.len() == 0) {
                let _ = if found.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
            }
        }
        let _ = self.list.set_len(0);
    }
}

impl Drop for MountPoints {
    fn drop(&mut self) {
        let _ = self.list.unlock();
        self.remove_if_alone();
    }
}
