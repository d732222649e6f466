//! Lets the agent start a repository where the host's git would open it at once.

use std::path::{Path, PathBuf};

use anyhow::Context;
use sandbox_common::random;
use serde::{Deserialize, Serialize};

use super::repository::{PRIVATE, create_private, discard, private_folder};
use crate::files::folder::DISK;
use crate::files::stored::RawPath;
use crate::layout::Layout;
use crate::notices::Notices;

/// A private folder that is mounted over an empty one. The host gets its contents at the end.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    pub host: RawPath,
    pub folder: RawPath,
}

impl Stage {
    /// For a folder that has files but no `.git`.
    pub fn git_folder(tree: &Path, run: &str) -> Self {
        Self { folder: private_folder(&tree.join(".git"), run).into(), host: tree.join(".git").into() }
    }

    /// For the empty folder of a submodule of the repository in `parent`.
    pub fn submodule(tree: &Path, parent: &Path, run: &str) -> Self {
        Self {
            host: tree.into(),
            folder: private_folder(parent, &format!("{run}-{}", random::hex::<4>())).into(),
        }
    }

    /// The working tree that it protects.
    pub fn tree(&self) -> &Path {
        self.host.parent().filter(|_| self.host.ends_with(".git")).unwrap_or(&self.host)
    }

    /// Mounts it, unless the place can be written neither by us nor by the agent.
    pub fn create(&self, layout: &mut Layout) -> anyhow::Result<()> {
        let create = || Ok::<_, std::io::Error>(create_private(&self.folder)? && create_private(&self.host)?);
        if create().with_context(|| format!("cannot reserve {}", self.host.display()))? {
            layout.cover(&self.host, &self.folder);
        }
        Ok(())
    }

    /// Where the contents go: to the host's folder or, if the user has filled that too, beside it.
    pub fn destination(&self, run: &str) -> PathBuf {
        let is_free = DISK
            .list(&*self.folder)
            .unwrap_or_default()
            .iter()
            .all(|(name, _)| DISK.kind(self.host.join(name)).is_none());
        if is_free { self.host.to_path_buf() } else { self.host.with_added_extension(format!("agent-{run}")) }
    }

    /// Moves what the agent made, which has been disarmed.
    pub fn deliver(&self, destination: &Path, notices: &Notices) -> anyhow::Result<()> {
        for (name, _) in DISK.list(&*self.folder)? {
            DISK.rename(self.folder.join(&name), destination.join(&name))
                .with_context(|| format!("cannot fill {}", destination.display()))?;
        }
        if destination != &*self.host {
            notices.add(
                "stage",
                format!(
                    "both you and the agent filled {}: the agent's is {}",
                    self.host.display(),
                    destination.display()
                ),
            );
        }
        discard(&self.folder);
        Ok(())
    }
}

/// Whether `tree` has no `.git`, or only another run's placeholder.
pub fn is_vacant(tree: &Path) -> bool {
    let dot_git = tree.join(".git");
    DISK.kind(&dot_git).is_none_or(|kind| {
        kind.is_dir() && DISK.list(&dot_git).is_ok_and(|names| names.iter().all(|(name, _)| name == PRIVATE))
    })
}
