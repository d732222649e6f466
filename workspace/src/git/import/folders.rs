//! The git folders of the worktrees and submodules that the agent added. They have been disarmed.

use std::fs;
use std::path::Path;

use anyhow::ensure;

use super::references::Keeper;
use crate::git::disk;
use crate::git::journal::Record;
use crate::git::refs::is_id;
use crate::git::sweep::Sweep;
use crate::git::view::View;
use crate::layout::real_path;

pub fn import_worktrees(
    view: &View,
    record: &Record,
    sweep: &Sweep,
    keeper: &mut Keeper,
) -> anyhow::Result<()> {
    for name in disk::names(&view.path().join("worktrees"))? {
        let subfolder = Path::new("worktrees").join(name);
        if view.checkouts.iter().any(|known| known.subfolder == subfolder) {
            continue;
        }
        let (from, to) = (view.path().join(&subfolder), view.host.join(&subfolder));
        let named = disk::read_text(&from.join("gitdir"))?;
        let dot_git = real_path(&to.join(named));
        // One in the sandbox's /tmp is gone. And `git worktree remove` deletes whichever folder is named here.
        if record.is_writable(&dot_git) && dot_git.is_file() {
            sweep.adopted(&from)?;
            disk::remove(&from.join("commondir"))?;
            fs::write(from.join("commondir"), "../..\n")?;
            move_folder(&from, &to)?;
        } else if let Some(head) = Some(disk::read_text(&from.join("HEAD"))?).filter(|head| is_id(head)) {
            keeper.leave_behind(&subfolder.to_string_lossy(), &head);
        }
    }
    Ok(())
}

/// A submodule that was there at the start has its own view, and here only an empty folder.
pub fn import_submodules(from: &Path, to: &Path, sweep: &Sweep) -> anyhow::Result<()> {
    if from.join("HEAD").is_file() {
        sweep.adopted(from)?;
        return move_folder(from, to);
    }
    // Nothing is added to a git folder of the host: a submodule could be named for its hooks.
    if disk::exists(&to.join("HEAD")) {
        return Ok(());
    }
    // A submodule's name may have slashes in it.
    disk::names(from)?.iter().try_for_each(|name| import_submodules(&from.join(name), &to.join(name), sweep))
}

fn move_folder(from: &Path, to: &Path) -> anyhow::Result<()> {
    ensure!(disk::names(to)?.is_empty(), "{} exists on the host already", to.display());
    to.parent().into_iter().try_for_each(fs::create_dir_all)?;
    Ok(fs::rename(from, to)?)
}
