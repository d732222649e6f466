//! What moving a ref would bring and lose, whether a push moves it or the API.
//!
//! A commit is new unless an existing branch reaches it. New commits are of two kinds: *fresh* ones, which
//! come in the pack, and *strays*, which GitHub has but no branch reaches. Both must leave protected files
//! alone. Only fresh ones can carry a secret to GitHub.

mod branches;
mod graph;
mod leaks;
mod objects;
mod protected;
mod summary;
mod walk;

use branches::Branches;
use graph::Graph;
use objects::Objects;
pub(crate) use objects::{Answers, Memory};
use sandbox_policies::call::{Call, History, RefMove, Refusal, Tip};
use sandbox_policies::{InForce, Secrets};
pub use summary::{Summary, summarise};

use crate::git::Push;
use crate::git::object::Id;
use crate::{Api, Session};

/// Stops at the first offence, since one is enough to refuse.
pub(crate) async fn resolve(
    session: &Session,
    policy: &InForce,
    call: &Call,
    ref_move: &RefMove,
    api: Api<'_>,
) -> Result<History, Refusal> {
    let push = Push::of(call);
    let pack = push.and_then(|push| push.pack.as_ref());
    let guards_files = policy.agents().any(|agent| !agent.protected_files.patterns().is_empty());
    let guards_secrets = pack.is_some_and(|pack| pack.with_hits().next().is_some())
        && policy.agents().any(|agent| agent.secrets == Secrets::Block);
    let mut history = History::default();
    if !guards_files && !guards_secrets && !matches!(ref_move.from, Tip::At(_)) {
        return Ok(history);
    }

    let objects = &mut Objects::new(session, api, &ref_move.repository, push);
    let tip = objects.peel(parse(&ref_move.to)?).await?;
    let graph = Graph::load(objects, tip).await?;
    if let (Some(_), Tip::At(old)) = (ref_move.name.as_branch(), &ref_move.from) {
        history.fast_forward = graph.reaches(objects, tip, parse(old)?).await?;
    }
    if guards_files {
        history.protected.extend(first_protected(objects, policy, ref_move, &graph, tip).await?);
    }
    if let Some(push) = push.filter(|_| guards_secrets && history.protected.is_empty()) {
        for &id in &graph.fresh {
            history.secrets = leaks::added(objects, push, id).await?;
            if !history.secrets.is_empty() {
                break;
            }
        }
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
    let mut branches = Branches::default();
    for id in branches.strays(objects, ref_move, graph.reach(tip).held).await? {
        if let Some(path) = protected::changed(objects, policy, graph, id).await?
            && !branches.reach(objects, id).await?
        {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn parse(id: &str) -> Result<Id, Refusal> {
    Id::parse(id).ok_or_else(|| Refusal::malformed("An object's id must be a whole SHA-1."))
}
