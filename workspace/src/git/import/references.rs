//! Branches, tags and the stash. Where the host and the agent both moved one, the host's stays, and the agent's is
//! kept beside it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::git::disk;
use crate::git::host::Host;
use crate::git::refs::{LogEntry, Refs, STASH, STASH_LOG, symbolic};
use crate::git::view::View;
use sandbox_common::text::remark;

/// Saves commits that would otherwise be lost, under `refs/sandbox/RUN/`.
pub struct Keeper<'a> {
    pub host: &'a Host,
    run: &'a str,
    /// What a ref named before the agent moved or removed it.
    left_behind: Vec<(String, String)>,
}

impl<'a> Keeper<'a> {
    pub fn new(host: &'a Host, run: &'a str) -> Self {
        Self { host, run, left_behind: Vec::new() }
    }

    /// Keeps the agent's version of `name`, which cannot have that name on the host, and says why.
    pub fn keep(&self, name: &str, id: &str, why: &str) -> anyhow::Result<()> {
        let kept = self.store("agent", name, id)?;
        remark(format_args!("{name} {why}: the agent's version is {kept}"));
        Ok(())
    }

    /// Notes that `name` no longer leads to `id`.
    pub fn leave_behind(&mut self, name: &str, id: &str) {
        self.left_behind.push((name.to_owned(), id.to_owned()));
    }

    /// Keeps those that nothing else leads to now.
    pub fn keep_unreachable(&self) -> anyhow::Result<()> {
        for (name, id) in &self.left_behind {
            if self
                .host
                .git(&["rev-list", "--max-count=1", id, "--not", "--all"])
                .text("")
                .is_ok_and(|it| !it.is_empty())
            {
                let kept = self.store("before", name, id)?;
                remark(format_args!("the agent dropped commits from {name}: they are kept as {kept}"));
            }
        }
        Ok(())
    }

    fn store(&self, whose: &str, name: &str, id: &str) -> anyhow::Result<String> {
        let update = |name: &str| {
            let kept = format!("refs/sandbox/{}/{whose}/{}", self.run, name.trim_start_matches("refs/"));
            self.host.git(&["update-ref", &kept, id]).text("").map(|_| kept)
        };
        update(name).or_else(|_| update(id))
    }
}

pub fn import(view: &View, now: &Refs, host: &Host, keeper: &mut Keeper) -> anyhow::Result<()> {
    let names: BTreeSet<_> = now.0.keys().chain(view.refs.0.keys()).map(String::as_str).collect();
    let changed: Vec<_> =
        names.into_iter().filter(|&name| name != STASH && now.id(name) != view.refs.id(name)).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let (on_host, in_use) = (host.refs()?, checked_out_elsewhere(view, host)?);
    let whole = whole_histories(host, changed.iter().filter_map(|name| now.id(name)).collect());
    let mut updates = Vec::new();
    for name in changed {
        let (before, after) = (view.refs.id(name), now.id(name));
        let obstacle = if on_host.id(name) == after {
            continue;
        } else if after.is_some_and(|id| !whole.contains(id)) {
            remark(format_args!("{name} is not imported: objects that it needs are missing"));
            continue;
        } else if !is_ordinary(name) {
            "is not a branch, a tag or a note"
        } else if on_host.0.get(name).map(String::as_str) != before {
            "changed on the host too"
        } else if in_use.iter().any(|branch| branch == name) {
            "is checked out in another worktree"
        } else {
            updates.push((name, before, after));
            continue;
        };
        after.iter().try_for_each(|id| keeper.keep(name, id, obstacle))?;
    }

    // Removals first: `a` must be gone before `a/b` can exist.
    updates.sort_by_key(|(.., after)| after.is_some());
    let update = |commands: String| {
        host.git(&["update-ref", "-m", "sandbox", "--no-deref", "-z", "--stdin"]).text(commands)
    };
    let all_at_once = update(updates.iter().map(command).collect()).is_ok();
    for change @ &(name, before, after) in &updates {
        if !all_at_once && update(command(change)).is_err() {
            after.iter().try_for_each(|id| keeper.keep(name, id, "cannot be written on the host"))?;
        } else if let Some(id) = before.filter(|_| !name.starts_with("refs/remotes/")) {
            keeper.leave_behind(name, id);
        }
    }
    Ok(())
}

/// Entries that the agent pushed go on top of the host's stash, and those that it popped go.
pub fn import_stash(view: &View, refs: &Refs, host: &Host, keeper: &mut Keeper) -> anyhow::Result<()> {
    let now =
        if refs.id(STASH).is_some() { LogEntry::read_all(&view.path().join(STASH_LOG))? } else { Vec::new() };
    if now == view.stash {
        return Ok(());
    }
    let has = |entries: &[LogEntry], id: &str| entries.iter().any(|entry| entry.id == id);
    let listed = host.git(&["stash", "list", "--format=%H"]).text("")?;
    let on_host: Vec<_> = listed.lines().collect();
    for (position, id) in on_host.iter().enumerate().rev() {
        if has(&view.stash, id) && !has(&now, id) {
            host.git(&["stash", "drop", "--quiet", &format!("stash@{{{position}}}")]).text("")?;
            keeper.leave_behind(&format!("stash-{position}"), id);
        }
    }
    let added: Vec<_> =
        now.iter().filter(|it| !has(&view.stash, &it.id) && !on_host.contains(&&*it.id)).collect();
    let whole = whole_histories(host, added.iter().map(|entry| entry.id.as_str()).collect());
    for LogEntry { id, message } in added.into_iter().filter(|entry| whole.contains(entry.id.as_str())) {
        host.git(&["stash", "store", "--quiet", &format!("--message={message}"), id]).text("")?;
    }
    Ok(())
}

/// Those of `ids` from which nothing leads to a missing object.
pub fn whole_histories<'i>(host: &Host, mut ids: BTreeSet<&'i str>) -> BTreeSet<&'i str> {
    let are_whole = |input: String| {
        let walk =
            ["rev-list", "--objects", "--quiet", "--exclude-promisor-objects", "--stdin", "--not", "--all"];
        host.git(&walk).text(input).is_ok()
    };
    if !ids.is_empty() && !are_whole(ids.iter().flat_map(|id| [id, "\n"]).collect()) {
        ids.retain(|id| are_whole(format!("{id}\n")));
    }
    ids
}

/// Others, such as `refs/replace`, change what git shows of commits that the user trusts.
fn is_ordinary(name: &str) -> bool {
    ["refs/heads/", "refs/tags/", "refs/remotes/", "refs/notes/"].iter().any(|kind| name.starts_with(kind))
        && !name.contains(char::is_control)
}

/// The branches of the worktrees that the agent did not see. Moving one would leave its files behind.
fn checked_out_elsewhere(view: &View, host: &Host) -> anyhow::Result<Vec<String>> {
    let linked =
        disk::names(&view.host.join("worktrees"))?.into_iter().map(|name| Path::new("worktrees").join(name));
    let is_bare = super::Config::read(&view.host.join("config"))?.value("core.bare") == Some("true");
    let mut others: Vec<_> = linked.chain((!is_bare).then(Default::default)).collect();
    others.retain(|subfolder| !view.checkouts.iter().any(|checkout| checkout.subfolder == *subfolder));
    let heads =
        others.iter().filter_map(|subfolder| Host(view.host.join(subfolder), host.1.clone()).head().ok());
    Ok(heads.filter_map(|head| symbolic(&head).map(str::to_owned)).collect())
}

fn command(&(name, before, after): &(&str, Option<&str>, Option<&str>)) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("update {name}\0{after}\0{before}\0"),
        (None, Some(after)) => format!("create {name}\0{after}\0"),
        (before, None) => format!("delete {name}\0{}\0", before.unwrap_or_default()),
    }
}
