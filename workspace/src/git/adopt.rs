//! The worktrees and submodules that the agent added to a view.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::FileType;

use super::repository::{Checkout, pointed};
use super::state::{Delta, is_id, is_ref_name};
use super::view::View;
use super::worktree;
use crate::files::folder::{DISK, Folder};
use crate::files::stored::RawPath;

/// Makes each new worktree one of the host's, and of the view, so that the last exchange fills it. `private` are
/// the folders that exist only inside, each with where the host keeps it.
pub fn worktrees(view: &mut View, private: &[[RawPath; 2]]) -> anyhow::Result<()> {
    let (inside, host, context) =
        (view.inside.folder.clone(), view.host.folder.clone(), view.context.clone());
    for name in inside.list("worktrees")?.into_iter().filter_map(|(name, _)| name.into_string().ok()) {
        let prefix = format!("worktrees/{name}/");
        if view.checkouts.iter().any(|own| own.prefix == prefix)
            || inside.text(format!("{prefix}locked"))? == super::show::ELSEWHERE
        {
            continue;
        }
        let named = inside
            .read(format!("{prefix}gitdir"))?
            .map(|it| plain(&host.path.join(&prefix).join(pointed(&it))));
        let named = named.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let kept = || {
            private.iter().find_map(|[inside, kept]| {
                Some(kept.join(named.strip_prefix(&**inside).ok().filter(|it| it.file_name().is_some())?))
            })
        };
        let source = if context.is_writable(named) { Some(named.to_owned()) } else { kept() };
        // `git worktree remove` deletes whichever folder is named, so that must claim to be this worktree.
        let points_back = |tree: &PathBuf| {
            let target =
                DISK.read(tree.join(".git")).ok().flatten().map(|it| plain(&named.join(pointed(&it))));
            target.is_some_and(|target| target == host.path.join(&prefix)) && !context.covered.contains(tree)
        };
        let is_free = host.kind(&prefix).is_none() && is_ref_name(&format!("refs/{name}"));
        let Some(source) = source.filter(|tree| is_free && points_back(tree)) else {
            // One in the sandbox's /tmp is gone, but its commits need not be.
            let head = inside.text(format!("{prefix}HEAD"))?;
            view.progress.dropped.extend(is_id(&head).then(|| (format!("{prefix}HEAD"), head)));
            continue;
        };
        let tree = if source == named {
            source.clone()
        } else {
            worktree::vacant_folder(&view.repository.common, &name)?
        };
        view.progress
            .adopted
            .push(Checkout { tree: RawPath::from_top(&context.top, &tree), prefix: prefix.clone() });
        view.advance(Delta::new())?;
        register(&host, &prefix, &tree, view.host.reftable.is_some())?;
        if tree != source {
            let pointer =
                [b"gitdir: ", host.path.join("worktrees").join(&name).as_os_str().as_bytes(), b"\n"].concat();
            DISK.rename(&source, &tree)?;
            DISK.replace(&tree.join(".git"), |draft| DISK.write(draft, pointer))?;
            let (named, name) = (named.display(), tree.file_name().unwrap_or_default().display());
            context.notices.add("worktree", format!(
                "the agent's worktree {named} is not in the workspace, so it is now {}: `sandbox run --worktree {name}` goes on in it",
                tree.display()
            ));
        }
        view.checkouts.push(Checkout { tree: tree.into(), prefix });
    }
    Ok(())
}

/// The git folders of the submodules that the agent added, each with its place on the host.
pub fn submodules(view: &View) -> std::io::Result<Vec<[PathBuf; 2]>> {
    let (inside, host) = (&view.inside.folder, &view.host.folder);
    let (mut found, mut waiting) =
        (Vec::new(), Vec::from_iter(view.checkouts.iter().map(|it| Path::new(&it.prefix).join("modules"))));
    while let Some(name) = waiting.pop() {
        // Nothing is added to a git folder of the host: a submodule could be named for its hooks.
        if host.kind(name.join("HEAD")).is_some() {
            continue;
        } else if inside.kind(name.join("HEAD")).is_some() && !name.ends_with("modules") {
            found.push([inside.path.join(&name), host.path.join(name)]);
        } else {
            // A submodule's name may have slashes in it.
            let inner = inside.list(&name)?.into_iter().filter(|(_, kind)| *kind == FileType::Directory);
            waiting.extend(inner.map(|(inner, _)| name.join(inner)));
        }
    }
    Ok(found)
}

fn register(host: &Folder, prefix: &str, tree: &Path, has_reftable: bool) -> std::io::Result<()> {
    host.write(format!("{prefix}commondir"), "../..\n")?;
    host.write(format!("{prefix}gitdir"), [tree.join(".git").as_os_str().as_bytes(), b"\n"].concat())?;
    if has_reftable {
        host.write(format!("{prefix}HEAD"), "ref: refs/heads/.invalid\n")?;
        host.write(format!("{prefix}reftable/tables.list"), "")?;
        host.create_folder(format!("{prefix}refs"))?;
    }
    Ok(())
}

/// `path` without its `..`, by its text alone.
fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}
