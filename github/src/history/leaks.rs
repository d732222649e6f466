//! Whether a pushed commit adds a secret.

use sandbox_common::secrets::{self, Hit};
use sandbox_policies::call::{Finding, Refusal};

use super::objects::Objects;
use super::walk::{Versions, differences, is_original, own_and_parents};
use crate::pack::object::Id;

/// The secrets in the commit's message, or in the first file that did not hold them before.
pub(super) async fn added(objects: &mut Objects<'_>, id: Id) -> Result<Vec<Finding>, Refusal> {
    let (scanner, Some(pack)) = (objects.sources.scanner, objects.pack) else { return Ok(Vec::new()) };
    let tainted = &objects.sources.pushed.tainted;
    let advice = "(amend or rebase: a later commit does not take it out)";
    if let [hit, ..] = pack.hits(id) {
        let finding = hit.finding(format!("the message of commit {id:.12} {advice}"));
        return Ok(vec![finding]);
    }
    if !tainted.contains(&objects.commit(id).await?.tree) {
        return Ok(Vec::new());
    }
    let trees = own_and_parents(objects, id).await?;
    let leads_to_secret = |_: &str, is_folder, versions: &Versions| {
        let has_secret = |id| if is_folder { tainted.contains(&id) } else { !pack.hits(id).is_empty() };
        is_original(versions) && versions[0].is_some_and(|entry| has_secret(entry.id))
    };
    for (path, versions) in differences(objects, &trees, usize::MAX, leads_to_secret).await? {
        let Some(blob) = versions[0].map(|entry| entry.id) else { continue };
        let mut earlier: Vec<_> = versions[1..].iter().flatten().map(|entry| entry.id).collect();
        if earlier.is_empty() {
            earlier = renamed_from(objects, &trees[..2], &path).await?;
        }
        let mut hits = pack.hits(blob).to_vec();
        for old in earlier {
            hits = without(objects, hits, old, pack.hits(old)).await?;
        }
        // A revert brings back a blob that GitHub has already.
        hits = without(objects, hits, blob, &[]).await?;
        if !hits.is_empty() {
            let mut findings = scanner.report(&hits, &path);
            findings.iter_mut().for_each(|finding| finding.place += &format!(", commit {id:.12} {advice}"));
            return Ok(findings);
        }
    }
    Ok(Vec::new())
}

/// The hits that the blob `old` does not hold. `packed` are its hits if it came in the pack.
async fn without(
    objects: &mut Objects<'_>,
    hits: Vec<Hit>,
    old: Id,
    packed: &[Hit],
) -> Result<Vec<Hit>, Refusal> {
    let held = if hits.is_empty() || !packed.is_empty() { None } else { objects.held_hits(old).await? };
    Ok(secrets::added(&hits, held.as_deref().unwrap_or(packed)).cloned().collect())
}

/// A few of the files that the commit deletes, those with the name of `path` first.
async fn renamed_from(objects: &mut Objects<'_>, trees: &[Id], path: &str) -> Result<Vec<Id>, Refusal> {
    let is_deleted = |_: &str, is_folder, versions: &Versions| {
        versions[1].is_some() && (is_folder || versions[0].is_none())
    };
    let mut deleted = differences(objects, trees, MOST_DELETED, is_deleted).await?;
    deleted.sort_by_key(|(old, _)| old.rsplit('/').next() != path.rsplit('/').next());
    Ok(deleted.iter().filter_map(|(_, versions)| Some(versions[1]?.id)).take(MOST_READ).collect())
}

const MOST_DELETED: usize = 10_000;
const MOST_READ: usize = 5;
