//! Which folder a run has for its workspace.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::git::repository::top_of;
pub use crate::git::worktree::{enter as worktree, folder as worktrees};
use crate::layout::Layout;

/// The top of the repository that `directory` is in, or else `directory` itself. A repository that holds the whole
/// home, or that is someone else's, stays unshared.
pub fn of(directory: &Path, layout: &Layout) -> PathBuf {
    let is_a_project = |top: &&Path| {
        layout.may_be_workspace(top)
            && !layout.home().starts_with(top)
            && access(*top, AccessFlags::W_OK).is_ok()
    };
    top_of(directory).filter(is_a_project).unwrap_or(directory).to_owned()
}
