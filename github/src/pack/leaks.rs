//! Traces the secrets of a pack to the files that hold them.

use std::collections::{HashMap, HashSet};

use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Finding, Refusal};

use super::object::{Id, Kind, join, require_sane_path};
use super::read::Pack;

/// The trees that lead to a secret, so that history need compare no others.
///
/// History sees only what the commits of `tips` hold, and may excuse it. Every other secret, and every
/// real credential, goes to `findings`: GitHub receives the whole pack.
pub(crate) fn trace(
    pack: &Pack,
    tips: impl Iterator<Item = Id>,
    scanner: &Scanner,
    findings: &mut Vec<Finding>,
) -> Result<HashSet<Id>, Refusal> {
    let mut trace = Trace { pack, visited: HashSet::new(), tainted: HashSet::new(), places: HashMap::new() };
    if pack.with_hits().next().is_none() {
        return Ok(trace.tainted);
    }
    let mut commits = tips.map(|tip| pack.peel(tip)).collect::<Result<Vec<_>, _>>()?;
    while let Some(id) = commits.pop() {
        if !trace.visited.contains(&id)
            && let Some(commit) = pack.commit(id)?
        {
            trace.visited.insert(id);
            trace.tree(commit.tree, "", 0)?;
            commits.extend(commit.parents);
        }
    }
    for (id, kind, hits) in pack.with_hits() {
        let traced = match kind {
            Kind::Blob => trace.places.remove(&id),
            Kind::Commit if trace.visited.contains(&id) => Some(format!("the commit {id:.12}")),
            _ => None,
        };
        let is_traced = traced.is_some();
        let place = traced.unwrap_or_else(|| format!("the {} {id:.12}", kind.name()));
        findings.extend(
            scanner.report(hits, &place).into_iter().filter(|it| it.is_real_credential || !is_traced),
        );
    }
    Ok(trace.tainted)
}

struct Trace<'a> {
    pack: &'a Pack,
    visited: HashSet<Id>,
    tainted: HashSet<Id>,
    /// A path for each blob that holds a secret.
    places: HashMap<Id, String>,
}

impl Trace<'_> {
    fn tree(&mut self, id: Id, path: &str, depth: usize) -> Result<(), Refusal> {
        if self.visited.contains(&id) {
            return Ok(());
        }
        require_sane_path(path, depth)?;
        let Some(tree) = self.pack.tree(id)? else { return Ok(()) };
        self.visited.insert(id);
        let mut folders = HashMap::new();
        for (name, entry) in tree.entries() {
            if entry.is_folder() && self.pack.size(entry.id).is_some() {
                folders.entry(entry.id).or_insert_with(|| name.clone());
            } else if entry.is_blob() && !self.pack.hits(entry.id).is_empty() {
                self.places.entry(entry.id).or_insert_with(|| join(path, name));
                self.tainted.insert(id);
            }
        }
        drop(tree);
        for (folder, name) in folders {
            self.tree(folder, &join(path, &name), depth + 1)?;
            if self.tainted.contains(&folder) {
                self.tainted.insert(id);
            }
        }
        Ok(())
    }
}
