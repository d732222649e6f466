//! The lasting worktrees of `--worktree`, which lie with the agents' homes.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use sandbox_common::private;
use sandbox_common::text::remark;
use sandbox_host::{HostCommands, paths};

use super::command::Git;
use super::repository::{Repository, locate, read_pointer};
use super::state::is_ref_name;
use crate::files::route::real_path;

/// What stands for `directory` in the worktree `name` of its repository. With `creates`, a missing one is made,
/// on the branch `agent/NAME`.
pub fn enter(directory: &Path, name: &str, creates: bool) -> anyhow::Result<PathBuf> {
    let branch = format!("agent/{name}");
    ensure!(
        is_ref_name(&format!("refs/heads/{branch}")) && !name.contains('/'),
        "{name:?} cannot name a worktree: it must be a branch's name, without a slash"
    );
    let (common, checkout) =
        directory.ancestors().find_map(locate).context("--worktree needs a git repository: start in one")?;
    let tree = match find(&common, name)? {
        Some(tree) => tree,
        None if !creates => bail!("this repository has no worktree {name:?}"),
        None => {
            let tree = vacant_folder(&common, name)?;
            let git =
                Git::new(&common.join(&checkout.prefix), &HostCommands::new([checkout.tree.to_path_buf()]));
            // git still knows a worktree whose folder was deleted by hand, and would not give its branch to another.
            let _ = git.run(&["worktree", "remove"]).paths([&tree]).text("");
            let add = match git.resolve(&[format!("refs/heads/{branch}")])?.pop().flatten() {
                Some(_) => git.run(&["worktree", "add"]).paths([&*tree, branch.as_ref()]),
                None => git.run(&["worktree", "add", "-b", &branch]).paths([&tree]),
            };
            crate::notices::with_progress("checking out the worktree", || {
                add.in_tree(&checkout.tree).text("")
            })
            .with_context(|| format!("cannot make the worktree {name:?}"))?;
            remark(format_args!("made the worktree {} on the branch {branch}", tree.display()));
            tree
        }
    };
    // Joining an empty path would add a slash, and programs that know a folder by its name would not find it.
    let below = directory.strip_prefix(&*checkout.tree)?;
    Ok(Some(tree.iter().chain(below).collect::<PathBuf>())
        .filter(|it| real_path(it) == *it && it.is_dir())
        .unwrap_or(tree))
}

/// A place for a worktree of this name, or of one like it, that does not exist yet.
pub fn vacant_folder(common: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let project =
        if common.ends_with(".git") { common.parent().and_then(Path::file_name) } else { common.file_name() };
    let folder = folder()?.join(format!(
        "{}-{}",
        project.unwrap_or_default().display(),
        crate::files::folder::identity(common)?
    ));
    private::create_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    Ok(names.map(|name| folder.join(name)).find(|tree| tree.symlink_metadata().is_err()).unwrap_or(folder))
}

/// The folder of all lasting worktrees.
pub fn folder() -> anyhow::Result<PathBuf> {
    Ok(real_path(&paths::data()?.join("worktrees")))
}

fn find(common: &Path, name: &str) -> anyhow::Result<Option<PathBuf>> {
    let ours = folder()?;
    for prefix in Repository::open(common, &paths::home()?)?.prefixes()? {
        let tree =
            read_pointer(&common.join(&prefix).join("gitdir"))?.and_then(|it| Some(real_path(it.parent()?)));
        if let Some(tree) =
            tree.filter(|tree| tree.starts_with(&ours) && tree.ends_with(name) && tree.is_dir())
        {
            ensure!(
                locate(&tree).is_some_and(|(own, _)| own == common),
                "{} has lost its repository: run `git worktree repair`",
                tree.display()
            );
            return Ok(Some(tree));
        }
    }
    Ok(None)
}
