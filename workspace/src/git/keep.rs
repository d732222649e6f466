//! Saves commits that would otherwise be lost, under `refs/sandbox/RUN/`.

use std::collections::HashSet;

use super::command::Git;
use super::state::{Delta, Items, Key, is_ref_name, tips};

/// Adds to `delta` a ref that keeps `id`, which had or was to have `name`. Returns the ref's name.
pub fn keep(folder: &str, name: &str, id: &str, host: &Items, delta: &mut Delta) -> String {
    let is_free = |name: &String| {
        let (key, below) = (Key::Ref(name.clone()), format!("{name}/"));
        let has = |name: &str| {
            host.contains_key(&Key::Ref(name.into())) || delta.contains_key(&Key::Ref(name.into()))
        };
        let next = [
            host.range(Key::Ref(below.clone())..).next().map(|it| it.0),
            delta.range(Key::Ref(below.clone())..).next().map(|it| it.0),
        ];
        host.get(&key).is_some_and(|kept| kept == id.as_bytes())
            || is_ref_name(name)
                && !has(name)
                && !name.match_indices('/').any(|(end, _)| has(&name[..end]))
                && !next.iter().flatten().any(|other| other.name().starts_with(&below))
    };
    let wanted = format!("{folder}/{}", name.trim_start_matches("refs/"));
    let kept = [wanted.clone(), format!("{wanted}-{}", &id[..8])]
        .into_iter()
        .find(is_free)
        .unwrap_or(format!("{folder}/{id}"));
    delta.insert(Key::Ref(kept.clone()), Some(id.into()));
    kept
}

/// Those of `dropped`, each a name with what it led to, whose commits nothing in `host` leads to.
pub fn unreachable<'a>(
    git: &Git,
    dropped: &'a [(String, String)],
    host: &Items,
) -> anyhow::Result<Vec<&'a (String, String)>> {
    let tips = tips(host);
    let mut seen = HashSet::<&str>::from_iter(tips.iter().copied());
    let left = Vec::from_iter(dropped.iter().filter(|(_, id)| seen.insert(id)));
    let commits = git.resolve(&Vec::from_iter(left.iter().map(|(_, id)| format!("{id}^{{commit}}"))))?;
    let mut left = Vec::from_iter(
        left.into_iter().zip(commits).filter_map(|(dropped, commit)| Some((dropped, commit?.0))),
    );
    // The branches nearly always settle it, and there can be very many tags.
    let few = tips.len().min(200);
    for known in [Some(&tips[..few]), (few < tips.len()).then_some(&tips[..])].into_iter().flatten() {
        let lost = git.history(
            &Vec::from_iter(left.iter().map(|(_, commit)| commit.as_str())),
            known,
            i32::MAX as u32,
        )?;
        let lost = HashSet::<String>::from_iter(lost);
        left.retain(|(_, commit)| lost.contains(commit));
    }
    Ok(left.into_iter().map(|(dropped, _)| dropped).collect())
}

/// What a change from `old` to `new` stops leading to. Remote-tracking refs come back with the next fetch.
pub fn dropped_by(key: &Key, old: Option<&Vec<u8>>, new: Option<&Vec<u8>>) -> Vec<(String, String)> {
    let is_passing = ["refs/remotes/", "refs/bisect/", "refs/rewritten/"]
        .iter()
        .any(|it| super::state::split(key.name()).1.starts_with(it));
    let (old, new) = (key.ids(old.filter(|_| key.keeps_commits() && !is_passing)), key.ids(new));
    old.into_iter().filter(|id| !new.contains(id)).map(|id| (key.name().to_owned(), id.to_owned())).collect()
}
