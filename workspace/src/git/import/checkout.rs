//! One working tree's `HEAD`, index and unfinished merge.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::references::{Keeper, whole_histories};
use crate::git::discover::is_shared_index;
use crate::git::disk;
use crate::git::host::Host;
use crate::git::refs::{is_id, symbolic};
use crate::git::sweep::SUFFIX;
use crate::git::view::{CheckoutView, View};
use sandbox_common::text::remark;

pub fn import(view: &View, position: usize, start: &CheckoutView, keeper: &mut Keeper) -> anyhow::Result<()> {
    let (folder, host) =
        (view.path().join(&start.subfolder), Host(view.host.join(&start.subfolder), keeper.host.1.clone()));
    import_head(&disk::read_text(&folder.join("HEAD"))?, start, &host, keeper)?;
    let starting = view.starting_index(position);
    // git writes each version of an index as a new file.
    let is_untouched = |now: &fs::Metadata| {
        Some(now.ino()) == start.index
            && fs::metadata(&starting).is_ok_and(|it| it.modified().ok() == now.modified().ok())
    };
    if fs::metadata(folder.join("index")).is_ok_and(|now| !is_untouched(&now)) {
        import_index(&folder, &starting, &start.tree, &host)?;
    }
    import_unfinished(&folder, start, &host)
}

fn import_head(now: &str, start: &CheckoutView, host: &Host, keeper: &mut Keeper) -> anyhow::Result<()> {
    if now == start.head {
        return Ok(());
    }
    let on_host = host.head()?;
    let is_commit = is_id(now) && !whole_histories(host, [now].into()).is_empty();
    match symbolic(now) {
        _ if on_host == now => return Ok(()),
        None if is_commit && on_host != start.head => {
            return keeper.keep("HEAD", now, "changed on the host too");
        }
        None if is_commit => {
            host.git(&["update-ref", "-m", "sandbox", "--no-deref", "HEAD", now]).text("")?
        }
        Some(branch) if branch.starts_with("refs/heads/") && on_host == start.head => {
            host.git(&["symbolic-ref", "-m", "sandbox", "HEAD", branch]).text("")?
        }
        _ => {
            remark(format_args!(
                "HEAD of {} stays as the host has it; the agent's was {now:?}",
                start.tree.display()
            ));
            return Ok(());
        }
    };
    if is_id(&start.head) {
        keeper.leave_behind("HEAD", &start.head);
    }
    Ok(())
}

/// Stages what the agent staged, path by path, unless the host staged something else there meanwhile. The
/// agent's file is never taken as it is: its times could make a changed file look unchanged.
fn import_index(folder: &Path, starting: &Path, tree: &Path, host: &Host) -> anyhow::Result<()> {
    for name in disk::names(folder)?.into_iter().filter(|name| is_shared_index(name)) {
        if !disk::exists(&host.0.join(&name)) {
            disk::copy_with_time(&folder.join(&name), &host.0.join(&name))?;
        }
    }
    let list =
        |index: &Path| host.git(&["ls-files", "-t", "--stage", "-z"]).with("GIT_INDEX_FILE", index).bytes("");
    let (before, after) = (list(starting)?, list(&folder.join("index"))?);
    if before == after {
        return Ok(());
    }
    let on_host = list(&host.0.join("index"))?;
    let (before, after, on_host) = (by_path(&before), by_path(&after), by_path(&on_host));

    let (mut removals, mut additions, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        if before.get(path) == after.get(path) || on_host.get(path) != before.get(path) {
            continue;
        }
        if let Some(entry) = before.get(path).and_then(|entries| entries.first()) {
            // Mode 0 removes a path in all its stages.
            removals.extend([b"0", &entry[TAG_LENGTH + MODE_LENGTH..], b"\0"].concat());
        }
        for entry in after.get(path).into_iter().flatten() {
            additions.extend([&entry[TAG_LENGTH..], b"\0"].concat());
            // Outside a sparse checkout. On a file that is there, the mark would hide changes.
            if entry.starts_with(b"S") && !disk::exists(&tree.join(OsStr::from_bytes(path))) {
                left_out.extend([path, &b"\0"[..]].concat());
            }
        }
    }
    host.git(&["update-index", "--add", "--replace", "-z", "--index-info"])
        .bytes([removals, additions].concat())?;
    if !left_out.is_empty() {
        host.git(&["update-index", "--skip-worktree", "-z", "--stdin"]).bytes(left_out)?;
    }
    Ok(())
}

/// The entries of a listing, each `TAG MODE ID STAGE<tab>PATH`. A path in conflict has several.
fn by_path(listing: &[u8]) -> BTreeMap<&[u8], Vec<&[u8]>> {
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    for entry in listing.split(|&byte| byte == 0) {
        if let Some(tab) = entry.iter().position(|&byte| byte == b'\t') {
            paths.entry(&entry[tab + 1..]).or_default().push(entry);
        }
    }
    paths
}

/// A merge goes on where the agent left it. A rebase does not: its list of steps can hold commands.
fn import_unfinished(folder: &Path, start: &CheckoutView, host: &Host) -> anyhow::Result<()> {
    let set_aside = |name: &str| folder.join(format!("{name}{SUFFIX}"));
    let is_inherited = |name: &str| start.under_way.iter().any(|known| known == name);
    for name in &start.under_way {
        if !disk::exists(&folder.join(name)) && !disk::exists(&set_aside(name)) {
            disk::remove(&host.0.join(name))?;
        }
    }
    for name in ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"] {
        let (commits, on_host) = (disk::read_text(&folder.join(name))?, disk::read_text(&host.0.join(name))?);
        let host_is_as_at_start = on_host.is_empty() != is_inherited(name);
        if !commits.is_empty() && commits.lines().all(is_id) && commits != on_host && host_is_as_at_start {
            fs::write(host.0.join(name), commits + "\n")?;
            disk::copy(&folder.join("MERGE_MSG"), &host.0.join("MERGE_MSG"))?;
        }
    }
    keep_autostash(&folder.join("MERGE_AUTOSTASH"), host)?;

    for (name, progress) in [("rebase-merge", "done"), ("rebase-apply", "next"), ("sequencer", "todo")] {
        let (theirs, ours) = (set_aside(name), host.0.join(name));
        let is_where_it_was =
            is_inherited(name) && disk::read(&theirs.join(progress))? == disk::read(&ours.join(progress))?;
        if !theirs.is_dir() || is_where_it_was {
            continue;
        }
        remark(format_args!(
            "the agent left a rebase or a series of picks unfinished in {}: HEAD is where it stopped, and the \
             steps that remain are not carried over",
            start.tree.display()
        ));
        keep_autostash(&theirs.join("autostash"), host)?;
        // Going on from the host's list would repeat the steps that the agent made.
        if is_inherited(name) {
            disk::remove(&ours)?;
        }
    }
    Ok(())
}

/// Changes that git put aside for a merge or a rebase are named only by `file`.
fn keep_autostash(file: &Path, host: &Host) -> anyhow::Result<()> {
    let id = disk::read_text(file)?;
    if is_id(&id) {
        host.git(&["stash", "store", "--quiet", "--message=autostash", &id]).text("")?;
        remark("uncommitted changes that git had put aside are in the stash");
    }
    Ok(())
}

const TAG_LENGTH: usize = "H ".len();
const MODE_LENGTH: usize = "100644".len();
