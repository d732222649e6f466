//! Decides which of the agent's changes the host's repository may take.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::command::{Git, lines, range};
use super::config::Setting;
use super::settings::{self, SPARSE};
use super::side::{ROOT_REFS, Snapshot};
use super::state::{Delta, Items, Key, is_ref_name, split, symbolic, tips, values};

/// Why each of the changes that cannot be imported is not, as the end of a sentence about it.
pub type Obstacles = BTreeMap<Key, &'static str>;

/// The obstacles that need no look at an object. `in_use` are the branches of checkouts that the agent does not have.
pub fn obstacles(changes: &Delta, host: &Snapshot, in_use: &[Key]) -> Obstacles {
    let obstacle = |key: &Key, value: &Option<Vec<u8>>| match key {
        Key::Ref(_) if in_use.contains(key) => Some("is checked out in another worktree"),
        Key::Ref(name) if !is_ordinary(name, value.as_deref()) => Some("is not an ordinary ref"),
        Key::Ref(name) if value.is_some() && is_blocked(name, changes, host) => {
            Some("cannot be written on the host")
        }
        Key::Setting { key: name, .. } if !is_importable(name, &values(value.as_ref()), key, &host.items) => {
            Some("is held")
        }
        _ => None,
    };
    changes.iter().filter_map(|(key, value)| Some((key.clone(), obstacle(key, value)?))).collect()
}

/// `refs/replace` changes what git shows of commits that the user trusts, and `refs/sandbox` is what we keep.
fn is_ordinary(name: &str, value: Option<&[u8]>) -> bool {
    let own = split(name).1;
    let is_shared = |name: &str| {
        name.starts_with("refs/") && !["refs/replace/", "refs/sandbox/"].iter().any(|it| name.starts_with(it))
    };
    let kind = if own.starts_with("refs/remotes/") { "refs/remotes/" } else { "refs/heads/" };
    (ROOT_REFS.contains(&own)
        || is_shared(own) && is_ref_name(own) && own != "refs/replace" && own != "refs/sandbox")
        && (own != "HEAD" || value.is_some())
        && value.and_then(symbolic).is_none_or(|target| target.starts_with(kind) && is_ref_name(target))
}

/// Whether a stray file, or a ref that stays, has this name, or one above it or below it.
fn is_blocked(name: &str, changes: &Delta, host: &Snapshot) -> bool {
    let is_there = |name: &str| {
        let key = Key::Ref(name.into());
        changes
            .get(&key)
            .map_or(host.items.contains_key(&key) || host.files.contains_key(name), Option::is_some)
    };
    let folder = format!("{name}/");
    let below = host.items.range(Key::Ref(folder.clone())..).map(|(key, _)| key.name());
    let is_stray = !host.items.contains_key(&Key::Ref(name.into()))
        && host.files.get(name).is_some_and(|it| !it.is_empty());
    is_stray
        || name.match_indices('/').any(|(end, _)| is_there(&name[..end]))
        || below.take_while(|other| other.starts_with(&folder)).any(is_there)
}

/// The agent does not get to choose where the user's next push or fetch goes.
fn is_importable(name: &str, values: &[String], key: &Key, host: &Items) -> bool {
    let is_remote = |name: &str| {
        name == "."
            || host.contains_key(&Key::Setting { file: "config".into(), key: format!("remote.{name}.url") })
    };
    let is_sound = |value: &String| {
        let setting = Setting::new(name, value);
        settings::is_inert(&setting)
            && (!setting.is_among(&["branch.*.remote", "branch.*.pushremote"]) || is_remote(value))
            && (!setting.is_among(&["submodule.*.url"]) || !host.contains_key(key))
    };
    let setting = Setting::new(name, "");
    (setting.is_among(SPARSE) || setting.is_among(&["branch", "submodule", "remote.*.gh-resolved"]))
        && values.iter().all(is_sound)
}

/// What the host has of some objects.
#[derive(Default)]
pub struct Arrival {
    /// Those from which nothing leads to a missing object, with their kinds.
    pub whole: BTreeMap<String, String>,
    /// The commits that they lead to and that the host's branches do not.
    pub commits: Vec<String>,
}

impl Arrival {
    /// `replaced` are the values that `ids` take the place of, which usually are their nearest known ancestors.
    pub fn check(git: &Git, ids: BTreeSet<&str>, replaced: Vec<&str>, host: &Items) -> anyhow::Result<Self> {
        if ids.is_empty() {
            return Ok(Self::default());
        }
        let on_host = tips(host);
        let known = replaced.into_iter().chain(on_host.iter().copied().take(MOST_KNOWN));
        let names: Vec<String> = ids.iter().copied().chain(known).map(str::to_owned).collect();
        let mut found = git.resolve(&names)?;
        let known: Vec<_> = found.split_off(ids.len()).into_iter().flatten().map(|(id, _)| id).collect();
        let mut arrival = Self { whole: found.into_iter().flatten().collect(), commits: Vec::new() };
        let on_host = HashSet::<&str>::from_iter(on_host);
        let new = arrival.whole.iter().filter(|(id, kind)| *kind != "blob" && !on_host.contains(id.as_str()));
        let mut waiting = vec![Vec::from_iter(new.map(|(id, _)| id.clone()))];
        while let Some(mut ids) = waiting.pop().filter(|ids| !ids.is_empty()) {
            match git
                .run(&["rev-list", "--objects", "--exclude-promisor-objects", "--stdin"])
                .text(range(&ids, &known))
            {
                // Any other object is followed by its path.
                Ok(listing) => arrival
                    .commits
                    .extend(listing.lines().filter(|line| super::state::is_id(line)).map(str::to_owned)),
                Err(_) if ids.len() > 1 => waiting.extend([ids.split_off(ids.len() / 2), ids]),
                Err(_) => drop(arrival.whole.remove(&ids[0])),
            }
        }
        Ok(arrival)
    }

    /// Whether all that this value names is there, and is of a kind that the item may name.
    pub fn admits(&self, key: &Key, value: Option<&Vec<u8>>) -> bool {
        let name = split(key.name()).1;
        let needs_commit = *key == Key::Stash || name.starts_with("refs/heads/") || name.ends_with("HEAD");
        key.ids(value)
            .iter()
            .all(|id| self.whole.get(*id).is_some_and(|kind| !needs_commit || kind == "commit"))
    }
}

/// The paths at which the second of a pair of trees or commits has a submodule and the first has none.
pub fn new_gitlinks(git: &Git, pairs: &BTreeSet<(&str, &str)>) -> anyhow::Result<Vec<Vec<u8>>> {
    let names: Vec<_> =
        pairs.iter().flat_map(|(old, new)| [old, new]).map(|id| format!("{id}^{{tree}}")).collect();
    let trees = git.resolve(&names)?;
    let empty = |id: &str| crate::files::version::Hash::of(id).object("tree", b"");
    let pair = |[old, new]: &[Option<(String, String)>; 2]| {
        let (new, _) = new.as_ref()?;
        Some(format!("{} {new}", old.as_ref().map_or_else(|| empty(new), |(old, _)| old.clone())))
            .filter(|_| old.as_ref().is_none_or(|it| it.0 != *new))
    };
    let pairs: Vec<_> = trees.as_chunks().0.iter().filter_map(pair).collect();
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let compare = git.run(&[
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        "--diff-filter=AT",
        "--ignore-submodules=none",
        "--stdin",
    ]);
    let listing = compare.bytes(lines(&pairs))?;
    let fields = Vec::from_iter(listing.split(|&byte| byte == 0));
    // Each change is `:MODE MODE ID ID STATUS` and a path. The first of a pair comes after a line that names the pair.
    let is_gitlink = |change: &[u8]| {
        change.rsplit(|&byte| byte == b':').next().and_then(|it| it.get(7..13)) == Some(b"160000")
    };
    Ok(fields
        .as_chunks()
        .0
        .iter()
        .filter(|[change, _]| is_gitlink(change))
        .map(|[_, path]| path.to_vec())
        .collect())
}

/// Naming more tips would cost more than the longer walk that it spares.
const MOST_KNOWN: usize = 200;
