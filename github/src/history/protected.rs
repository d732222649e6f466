//! Whether a commit changes a protected file.

use sandbox_policies::InForce;
use sandbox_policies::call::Refusal;

use super::graph::Graph;
use super::objects::Objects;
use super::walk::{Versions, differences, own_and_parents};
use crate::pack::object::{Entry, Id, Tree};

/// A protected path that the commit changes.
pub(super) async fn changed(
    objects: &mut Objects<'_>,
    policy: &InForce,
    graph: &Graph,
    id: Id,
) -> Result<Option<String>, Refusal> {
    let is_protected = |path: &str, is_folder: bool| {
        let mut files = policy.agents().map(|agent| &agent.protected_files);
        files.any(|files| if is_folder { files.may_lie_in(path) } else { files.covers(path) })
    };
    // Most merges touch nothing protected, and are spared the look-up of their bases.
    let trees = own_and_parents(objects, id).await?;
    if differences(objects, &trees, 1, |path, is_folder, _| is_protected(path, is_folder)).await?.is_empty() {
        return Ok(None);
    }
    Ok(changes(objects, graph, id, 1, is_protected).await?.pop().map(|(path, _)| path))
}

/// Up to `most` of the files that `wants` picks, and that the commit itself changes: a fair merge changes none.
pub(super) async fn changes(
    objects: &mut Objects<'_>,
    graph: &Graph,
    id: Id,
    most: usize,
    wants: impl Fn(&str, bool) -> bool,
) -> Result<Vec<(String, Vec<Option<Entry>>)>, Refusal> {
    let mut trees = own_and_parents(objects, id).await?;
    let is_merge = trees.len() == 3;
    if let [one, other] = objects.commit(id).await?.parents[..] {
        let bases = graph.merge_bases(objects, one, other).await?;
        trees.extend(bases.is_empty().then_some(Tree::EMPTY));
        for base in bases {
            trees.push(objects.commit(base).await?.tree);
        }
    }
    let is_own = |path: &str, is_folder, versions: &Versions| {
        !(is_merge && is_fair_merge(versions)) && wants(path, is_folder)
    };
    differences(objects, &trees, most, is_own).await
}

/// A merge may take a side only if the other side is the same, or is as it was in every merge base.
fn is_fair_merge(versions: &Versions) -> bool {
    let [merged, one, other, bases @ ..] = versions else { return false };
    let takes = |taken, left| merged == taken && (left == taken || bases.iter().all(|base| base == left));
    takes(one, other) || takes(other, one)
}
