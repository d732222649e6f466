//! Each agent's own home, which stands where the user's is on the host.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Context;
use sandbox_runner::{Access, Identity, Mount, MountKind};
use sha2::{Digest, Sha256};

use super::plan::{Layout, Zone};
use crate::files::folder::unless_missing;
use crate::files::route::Route;
use sandbox_common::private;
use sandbox_host::paths;

/// Which home a run gets.
pub enum Home<'a> {
    /// That of an agent in a policy file.
    Named(&'a str),
    /// That of an agent made of flags. Folders that merely have the same name do not share one.
    OfFolder(&'a str, &'a Path),
    /// An empty one, in memory.
    Fresh,
}

impl Layout {
    /// Call this before anything in the user's home is shared.
    pub fn add_home(&mut self, home: Home) -> anyhow::Result<()> {
        let name = match home {
            Home::Named(agent) => Some(agent.to_owned()),
            Home::OfFolder(agent, folder) => {
                let digest = Sha256::digest(folder.as_os_str().as_encoded_bytes());
                Some(format!("{agent}@{}", hex::encode(&digest[..4])))
            }
            Home::Fresh => None,
        };
        let kind = match name.map(|name| self.homes.join(name)) {
            Some(folder) => {
                self.make_home(&folder).with_context(|| {
                    format!("cannot make the agent's home {} (--fresh-home needs none)", folder.display())
                })?;
                MountKind::Bind(folder, Access::Own)
            }
            None => MountKind::Scratch,
        };
        self.add(Mount::new(self.home_inside(), kind), Zone::Private);
        self.add_links(Route::of(&paths::home()?)?);
        self.add_user();
        Ok(())
    }

    /// A home that is made anew holds nothing of what the runs of an earlier one have seen.
    fn make_home(&self, folder: &Path) -> io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        private::create_folder(&self.homes)?;
        // Of two first runs, the second must not remove what the first has noted.
        let homes = fs::File::open(&self.homes)?;
        homes.lock()?;
        if !folder.try_exists()? {
            unless_missing(fs::remove_dir_all(self.seen_by(folder)))?;
        }
        private::create_folder(folder)
    }

    /// Where to note the repositories that runs with this home have seen, unless it is a fresh one.
    pub fn seen_by_home(&self) -> Option<PathBuf> {
        self.home_outside().map(|folder| self.seen_by(folder))
    }

    fn seen_by(&self, home: &Path) -> PathBuf {
        self.homes.join(".seen").join(home.file_name().unwrap_or_default())
    }

    /// The agent's `$HOME`.
    pub fn home_inside(&self) -> PathBuf {
        if self.home.parent().is_some() { self.home.clone() } else { "/home/agent".into() }
    }

    /// The folder of the host that holds the agent's home, unless that is a fresh one.
    pub(super) fn home_outside(&self) -> Option<&Path> {
        self.mounts.iter().find_map(|mount| match &mount.kind {
            MountKind::Bind(folder, Access::Own) => Some(folder.as_path()),
            _ => None,
        })
    }

    /// Puts an empty folder in memory where the agent would otherwise find nothing. Says whether it could.
    pub fn add_scratch(&mut self, folder: &Path) -> bool {
        let is_free = !self.is_too_wide(folder)
            && !folder.starts_with("/dev")
            && self.mounts.iter().all(|mount| !mount.target.starts_with(folder));
        self.mounts.extend(is_free.then(|| Mount::new(folder, MountKind::Scratch)));
        is_free
    }

    /// The daemon that knows a user from a directory service cannot be asked inside.
    fn add_user(&mut self) {
        let Identity { uid, gid } = Identity::current();
        let Ok(users) = fs::read_to_string(USERS) else { return };
        if !users.lines().any(|line| line.split(':').nth(2) == Some(&uid.to_string())) {
            let name = env::var("USER").unwrap_or_else(|_| "agent".into());
            let line = format!("{name}:x:{uid}:{gid}::{}:/bin/sh", self.home_inside().display());
            self.replace(Path::new(USERS), format!("{}\n{line}\n", users.trim_end()));
        }
    }
}

const USERS: &str = "/etc/passwd";
