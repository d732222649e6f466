//! The file system inside, while it is being planned.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sandbox_host::HostCommands;
use sandbox_runner::{Access, Mount, MountKind, PRIVATE_FOLDERS};

use crate::files::route::{Route, real_path};

/// The file system inside, while it is being planned. Its paths are real: they hold no symbolic link.
pub struct Layout {
    pub(super) home: PathBuf,
    pub(super) homes: PathBuf,
    /// The top of the repository that the run starts in, or else the folder itself.
    pub(super) top: PathBuf,
    pub(super) writable: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    /// The deepest entry above a path says what the agent can do with it.
    pub(super) zones: BTreeMap<PathBuf, Zone>,
    pub(super) mounts: Vec<Mount>,
    pinned: RefCell<Vec<PathBuf>>,
    /// The files in shared folders whose contents the agent must never have.
    secrets: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Zone {
    /// What is there inside is not the host's.
    Private,
    Readable,
    Writable,
    /// In a writable folder, but read-only or covered by a private copy.
    Guarded,
}

impl Layout {
    /// The system's folders, read-only.
    pub fn system() -> anyhow::Result<Self> {
        let mut layout = Self {
            home: real_path(&sandbox_host::paths::home()?),
            homes: real_path(&sandbox_host::paths::data()?.join("homes")),
            top: "/".into(),
            writable: Vec::new(),
            readable: Vec::new(),
            zones: PRIVATE_FOLDERS.iter().map(|folder| (folder.into(), Zone::Private)).collect(),
            mounts: Vec::new(),
            pinned: RefCell::default(),
            secrets: Vec::new(),
        };
        for folder in SYSTEM_FOLDERS {
            layout.show_if_present(Path::new(folder));
        }
        Ok(layout)
    }

    /// The user's home on the host.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The folder of all agents' homes.
    pub fn homes(&self) -> &Path {
        &self.homes
    }

    /// The folder that the run's records are about, shared or not.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Whether the top is a project's folder that the agent sees.
    pub fn has_project(&self) -> bool {
        self.is_visible(&self.top) && !self.is_too_wide(&self.top)
    }

    /// That folder, if the agent may write it.
    pub fn workspace(&self) -> Option<&Path> {
        (self.has_project() && self.is_exposed(&self.top)).then_some(&self.top)
    }

    /// The workspace and the paths of `write`.
    pub fn writable(&self) -> &[PathBuf] {
        &self.writable
    }

    /// Runs nothing on the host that the agent could have written.
    pub fn commands(&self) -> HostCommands {
        HostCommands::new(self.writable.iter().chain([&self.homes]).cloned())
    }

    /// The paths of `read`.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    /// Whether exactly this path is shared, which shows that the user means the agent to have it.
    pub fn is_shared_by_name(&self, path: &Path) -> bool {
        self.writable.iter().chain(&self.readable).any(|share| share == path)
    }

    /// Whether the agent finds something of the host's at `path`.
    pub fn is_visible(&self, path: &Path) -> bool {
        self.zone(path) != Zone::Private
    }

    /// Whether `path` is in a writable share, guarded or not.
    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(self.zone(path), Zone::Writable | Zone::Guarded)
    }

    /// Whether the agent can change what the host has at `path`.
    pub fn is_exposed(&self, path: &Path) -> bool {
        self.zone(path) == Zone::Writable
    }

    /// What lies in `folder` and is hidden, read-only or covered, of the host's files that the agent sees.
    pub fn guarded_below(&self, folder: &Path) -> Vec<PathBuf> {
        let inner = self.zones.range(folder.to_owned()..).take_while(|(path, _)| path.starts_with(folder));
        let guarded =
            inner.filter(|(path, zone)| matches!(zone, Zone::Private | Zone::Guarded) && *path != folder);
        guarded
            .map(|(path, _)| path.clone())
            .filter(|path| path.parent().is_some_and(|it| self.is_visible(it)))
            .collect()
    }

    /// Keeps the agent from renaming a folder, and those that lead to it.
    pub fn pin(&mut self, folder: &Path) {
        self.pinned
            .get_mut()
            .extend((!self.zones.contains_key(folder) && folder.is_dir()).then(|| folder.to_owned()));
    }

    /// Where `path` leads. It will go on leading there: the agent cannot replace a link on the way.
    pub fn resolve(&self, path: &Path) -> anyhow::Result<PathBuf> {
        let route = Route::of(path).with_context(|| format!("cannot follow {}", path.display()))?;
        let exposed = route.links.into_iter().map(|(link, _)| link).filter(|link| self.is_exposed(link));
        self.pinned.borrow_mut().extend(exposed);
        Ok(route.end)
    }

    /// Shows the private `folder`, writable, in the place of `host`.
    pub fn cover(&mut self, host: &Path, folder: &Path) {
        self.add(Mount::new(host, MountKind::Bind(folder.into(), Access::Write)), Zone::Guarded);
    }

    /// Makes `path` read-only, if it exists and the agent could write it.
    pub fn freeze(&mut self, path: &Path) {
        if self.is_exposed(path) && path.exists() {
            self.add(Mount::shared(path, Access::Read), Zone::Guarded);
        }
    }

    /// Shows other contents, read-only, if the agent can see this file.
    pub fn replace(&mut self, file: &Path, contents: impl Into<Vec<u8>>) {
        if self.is_visible(file) && fs::symlink_metadata(file).is_ok_and(|found| !found.is_dir()) {
            self.add(Mount::file(file, contents), Zone::Private);
        }
    }

    /// As [`Self::replace`], for a file with a credential in it.
    pub fn blank(&mut self, file: &Path, contents: impl Into<Vec<u8>>) {
        let is_shared = self.writable.iter().chain(&self.readable).any(|share| file.starts_with(share));
        self.secrets.extend((is_shared && self.is_visible(file) && file.is_file()).then(|| file.to_owned()));
        self.replace(file, contents);
    }

    /// The files of [`Self::blank`], for the runner.
    pub fn secrets(&self) -> Vec<std::ffi::OsString> {
        self.secrets.iter().map(Into::into).collect()
    }

    /// Shows an empty folder, if the agent can see this one. Files may be added to it.
    pub fn empty(&mut self, folder: &Path) {
        if self.is_visible(folder) && folder.is_dir() {
            self.add(Mount::new(folder, MountKind::Empty), Zone::Private);
        }
    }

    /// Adds a file that exists only inside.
    pub fn add_file(&mut self, target: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) {
        self.mounts.push(Mount::file(target, contents));
    }

    /// Shows `source`, read-only, at another path.
    pub fn lend(&mut self, target: &Path, source: &Path) {
        self.mounts.push(Mount::new(target, MountKind::Bind(source.into(), Access::Read)));
    }

    /// The plan, for the runner.
    pub fn into_mounts(self) -> Vec<Mount> {
        let pins = self.pinned.take().into_iter().filter(|link| self.is_exposed(link));
        let pins: Vec<_> = pins.map(|link| Mount::new(link, MountKind::Pin)).collect();
        self.mounts.into_iter().chain(pins).collect()
    }

    /// Shows `path` read-only, unless it is missing, or an agent may have chosen where it leads.
    pub fn show_if_present(&mut self, path: &Path) {
        let Ok(route) = Route::of(path) else { return };
        let is_planted = route.links.iter().any(|(link, _)| self.is_writable(link));
        if is_planted || !route.exists || self.is_too_wide(&route.end) && !is_system(path) {
            return;
        }
        if !self.is_visible(&route.end) {
            self.add(Mount::shared(&route.end, Access::Read), Zone::Readable);
        }
        self.add_links(route);
    }

    /// Whether sharing `folder` would share most of what the user or the system has.
    pub(super) fn is_too_wide(&self, folder: &Path) -> bool {
        folder == self.home
            || self.home.starts_with(folder) && folder.components().count() <= 2
            || PRIVATE_FOLDERS.iter().chain(SYSTEM_FOLDERS).any(|own| Path::new(own).starts_with(folder))
            || ["/proc", "/sys", "/dev/pts"].iter().any(|kernels| folder.starts_with(kernels))
    }

    /// Makes a path lead inside where it leads on the host.
    pub(super) fn add_links(&mut self, route: Route) {
        for (link, place) in route.links {
            if !self.is_visible(&link) {
                self.mounts.push(Mount::new(link, MountKind::Link(place)));
            }
        }
    }

    pub(super) fn add(&mut self, mount: Mount, zone: Zone) {
        self.zones.insert(mount.target.clone(), zone);
        self.mounts.push(mount);
    }

    pub(super) fn zone(&self, path: &Path) -> Zone {
        path.ancestors().find_map(|above| self.zones.get(above).copied()).unwrap_or(Zone::Private)
    }
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path == Path::new(folder))
}

const SYSTEM_FOLDERS: &[&str] = &[
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/var/cache/fontconfig",
    "/var/lib/ca-certificates",
    "/sys/devices/system/cpu",
    "/sys/kernel/mm/transparent_hugepage",
];
