//! Answers a mutation in GitHub's place.

use serde_json::{Map, Value, json};

use super::mutation::Mutation;
use super::plan::Plan;
use crate::base::context::Context;
use crate::base::hosts::Service;

/// Ids for an object that does not exist.
pub(crate) struct NewIds {
    /// Its node id.
    pub(crate) node: Value,
    /// Its number, or its id in REST.
    pub(crate) number: Value,
}

/// The reply to a mutation that is not sent. Later mutations of the session may use the ids that it hands out.
///
/// With it come those of the ids that it shows, each with a JSON pointer to its place.
pub(crate) fn answer(
    context: &Context,
    Plan { document, nodes, .. }: &Plan,
    mut new_ids: impl FnMut() -> NewIds,
) -> (Value, Vec<(Value, String)>) {
    let (mut data, mut handed_out) = (Map::new(), Vec::new());
    for root in &document.roots {
        let Some(mutation) = Mutation::of(root, nodes) else {
            data.insert(root.key.to_string(), "Mutation".into());
            continue;
        };
        let made = MADE
            .iter()
            .find(|(name, ..)| *name == mutation.name)
            .map(|&(_, kind, page)| make(context, &mutation, kind, page, new_ids()));
        let answer = root.shape(&mutation.payload(root, made.as_ref()));
        if let Some(made) = made {
            find(&answer, &[&made["id"], &made["number"]], format!("/data/{}", root.key), &mut handed_out);
            let id = made["id"].as_str().unwrap_or_default().to_owned();
            context.dry_run_nodes.lock().insert(id, made);
        }
        data.insert(root.key.to_string(), answer);
    }
    (json!({ "data": data }), handed_out)
}

fn make(
    context: &Context,
    mutation: &Mutation<'_>,
    kind: &str,
    page: &str,
    NewIds { node, number }: NewIds,
) -> Value {
    let repository = mutation.repository().map(|it| it.to_string()).unwrap_or_default();
    let above = mutation.target()["url"].as_str().map(String::from);
    let above = above.unwrap_or_else(|| context.hosts.url(Service::Web, &format!("/{repository}")));
    let input = mutation.input;
    let mut made = json!({
        "__typename": kind, "id": node, "number": number, "databaseId": number, "fullDatabaseId": number.to_string(),
        "url": format!("{above}{page}{number}"), "repository": { "nameWithOwner": repository },
        "title": input["title"], "body": input["body"], "createdAt": jiff::Timestamp::now(),
        "name": input["name"],
    });
    if kind.starts_with("PullRequestReview") {
        let target = mutation.target();
        made["pullRequest"] = json!({ "number": target.get("pullRequest").unwrap_or(target)["number"] });
    }
    if let ("Ref", Some((prefix, name))) =
        (kind, input["name"].as_str().and_then(|name| name.rsplit_once('/')))
    {
        (made["prefix"], made["name"]) = (format!("{prefix}/").into(), name.into());
    }
    made
}

fn find(value: &Value, ids: &[&Value], pointer: String, found: &mut Vec<(Value, String)>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(key, it)| find(it, ids, format!("{pointer}/{key}"), found))
        }
        _ if ids.contains(&value) => found.push((value.clone(), pointer)),
        _ => {}
    }
}

/// The mutations that make an object: its type, and what its address adds to its parent's.
const MADE: [(&str, &str, &str); 10] = [
    ("createIssue", "Issue", "/issues/"),
    ("createPullRequest", "PullRequest", "/pull/"),
    ("addComment", "IssueComment", "#issuecomment-"),
    ("addPullRequestReview", "PullRequestReview", "#pullrequestreview-"),
    ("addPullRequestReviewThreadReply", "PullRequestReviewComment", "#discussion_r"),
    ("addPullRequestReviewThread", "PullRequestReviewThread", "#discussion_r"),
    ("createLabel", "Label", "/labels/"),
    ("addDiscussionComment", "DiscussionComment", "#discussioncomment-"),
    ("createRef", "Ref", "#ref-"),
    ("createCommitOnBranch", "Commit", "/commit/"),
];
