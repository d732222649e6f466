//! What the reply to a write tells its receipt.

use bytes::Bytes;
use http::Response;
use sandbox_policies::call::{Effect, Facts};
use sandbox_policies::judge::Permit;
use sandbox_receipts::{Outcome, RefUpdate};
use serde_json::Value;

pub(crate) fn outcome(permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let first = |pointers: &[&str]| {
        pointers.iter().find_map(|pointer| reply.pointer(pointer)?.as_str()).map(str::to_owned)
    };
    if !response.status().is_success() {
        let message =
            first(&["/message"]).map(|message| sandbox_common::text::shorten(&message, 500).into_owned());
        return Outcome { error: message, ..Outcome::default() };
    }
    let (old, new) =
        (first(&["/commit/parents/0/sha", "/parents/0/sha"]), first(&["/commit/sha", "/object/sha", "/sha"]));
    let pull = |number| facts.pull_request(permit.repository()?, number).ok();
    let moved = |effect: &Effect| {
        let (name, old, new) = match effect {
            Effect::Point { name, to, .. } => (name.to_string(), None, Some(to.clone())),
            Effect::Delete(name) => (name.to_string(), None, None),
            Effect::Commit { branch: name, .. } | Effect::Bring { name, .. } => {
                (name.to_string(), old.clone(), Some(new.clone()?))
            }
            Effect::Merge { pull: number, .. } => {
                (format!("refs/heads/{}", pull(*number)?.base), None, new.clone())
            }
            Effect::UpdateBranch { pull: number, .. } => pull(*number)
                .map(|it| (format!("refs/heads/{}", it.head), Some(it.head_commit.clone()), None))?,
            _ => return None,
        };
        Some(RefUpdate { name, old, new })
    };
    Outcome {
        url: first(&["/html_url", "/commit/html_url", "/browser_download_url"]),
        // The reply to a change names the author of the original.
        author: first(&["/user/login", "/author/login", "/creator/login", "/uploader/login"])
            .filter(|_| response.status() == http::StatusCode::CREATED),
        number: reply["number"].as_u64(),
        refs: permit.call().actions.iter().flat_map(|action| &action.effects).filter_map(moved).collect(),
        ..Outcome::default()
    }
}
