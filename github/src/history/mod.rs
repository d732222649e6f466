//! What moving a ref would bring and lose, whether a push moves it or the API.
//!
//! A commit is new unless an existing branch reaches it. New commits are of two kinds: *fresh* ones, which
//! come in the pack, and *strays*, which GitHub has but no branch reaches. Both must leave protected files
//! alone. Only fresh ones can carry a secret to GitHub.

mod alerts;
mod changes;
mod graph;
mod leaks;
mod objects;
mod protected;
mod remote;
mod summary;
mod walk;

pub(crate) use changes::{Changes, File};
use graph::Graph;
pub(crate) use objects::{Memory, Pushed, Sources};
use objects::{Objects, parse_id};
use sandbox_policies::call::{History, RefMove, Refusal, Tip};
use sandbox_policies::{InForce, Risk, Secrets};
pub(crate) use summary::{dropped, summarise};

use crate::pack::object::Id;

/// Stops at the first offence, since one is enough to refuse.
pub(crate) async fn resolve(
    sources: Sources<'_>,
    policy: &InForce,
    ref_move: &RefMove,
) -> Result<History, Refusal> {
    let pack = sources.pushed.pack.as_ref();
    let guards_files = policy.agents().any(|agent| !agent.protected_files.patterns().is_empty());
    let guards_secrets = pack.is_some_and(|pack| pack.with_hits().next().is_some())
        && policy.agents().any(|agent| agent.secrets == Secrets::Block);
    let has_alerts = policy.always_asks(Risk::StartupFiles) || policy.always_asks(Risk::RemoteImages);
    let mut history = History::default();
    if !guards_files && !has_alerts && !guards_secrets && !matches!(ref_move.from, Tip::At(_)) {
        return Ok(history);
    }

    let objects = &mut Objects::new(sources, &ref_move.repository);
    let tip = objects.peel(parse_id(&ref_move.to)?).await?;
    let graph = Graph::load(objects, tip).await?;
    if let (Some(_), Tip::At(old)) = (ref_move.name.as_branch(), &ref_move.from) {
        history.fast_forward = graph.reaches(objects, tip, parse_id(old)?).await?;
    }
    if guards_files {
        history.protected.extend(first_protected(objects, policy, ref_move, &graph, tip).await?);
    }
    if guards_secrets && history.protected.is_empty() {
        for &id in &graph.fresh {
            history.secrets = leaks::added(objects, id).await?;
            if !history.secrets.is_empty() {
                break;
            }
        }
    }
    if has_alerts && history.protected.is_empty() && history.secrets.is_empty() {
        alerts::note(objects, policy, ref_move, &graph, tip, &mut history).await?;
    }
    Ok(history)
}

async fn first_protected(
    objects: &mut Objects<'_>,
    policy: &InForce,
    ref_move: &RefMove,
    graph: &Graph,
    tip: Id,
) -> Result<Option<String>, Refusal> {
    for &id in &graph.fresh {
        if let Some(path) = protected::changed(objects, policy, graph, id).await? {
            return Ok(Some(path));
        }
    }
    for id in objects.strays(ref_move, graph.reach(tip).held).await? {
        if let Some(path) = protected::changed(objects, policy, graph, id).await? {
            return Ok(Some(path));
        }
    }
    Ok(None)
}
