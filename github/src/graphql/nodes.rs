//! What node ids stand for. GitHub is asked: an id is never decoded.

use std::collections::{BTreeSet, HashMap};

use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{InForce, Repository};
use serde_json::{Value, json};

use super::error::too_large;
use crate::base::api::{Api, unavailable};
use crate::base::context::Context;
use crate::base::reading::{NOTE, only_trusted};

/// The objects that one document names. Each is in one of the agent's repositories, or is a person, a team
/// or an issue type.
#[derive(Clone, Default)]
pub(super) struct Nodes {
    found: HashMap<String, Value>,
    /// Their authors are not looked up, so under `authors = "trusted"` no answer may quote their text.
    withholds: bool,
}

impl Nodes {
    pub(super) async fn look_up(
        context: &Context,
        policy: &InForce,
        ids: BTreeSet<&str>,
        with_teams: bool,
        api: Api<'_>,
    ) -> Result<Self, Refusal> {
        if ids.len() > MOST_IDS {
            return Err(too_large(format_args!("names more than {MOST_IDS} objects by id")));
        }
        let (mut nodes, mut unknown) = (HashMap::new(), Vec::new());
        for id in ids {
            match context.dry_run_nodes.lock().get(id) {
                Some(node) => drop(nodes.insert(id.to_owned(), node.clone())),
                // The look-up would carry it to GitHub.
                None if id.len() > LONGEST_ID || !context.scanner.hits(id.as_bytes()).is_empty() => {
                    return Err(outside());
                }
                None => unknown.push(id),
            }
        }
        if !unknown.is_empty() {
            // Naming a field of a team takes a scope that a token may lack.
            let query = if with_teams { QUERY.to_owned() } else { QUERY.replace("...on Team { slug }", "") };
            let mut reply = api.graphql(&query, json!({ "ids": unknown })).await?;
            match reply.pointer_mut("/data/nodes").map(Value::take) {
                Some(Value::Array(found)) if found.len() == unknown.len() => {
                    nodes.extend(unknown.into_iter().map(String::from).zip(found));
                }
                _ => return Err(unavailable("GitHub did not say what the ids stand for")),
            }
        }
        let is_within = |node: &Value| match home(node) {
            Some(repository) => policy.covers(&repository),
            None => HOMELESS.iter().any(|kind| node["__typename"] == *kind),
        };
        if nodes.values().all(is_within) {
            Ok(Self { found: nodes, withholds: only_trusted(policy) })
        } else {
            Err(outside())
        }
    }

    /// Null unless `id` is the id of one.
    pub(super) fn get(&self, id: &Value) -> &Value {
        id.as_str().and_then(|id| self.found.get(id)).unwrap_or(&Value::Null)
    }

    /// One of them, as an answer that does not come from GitHub may show it.
    pub(super) fn quote(&self, node: &Value) -> Value {
        let mut node = node.clone();
        for key in ["title", "body"].into_iter().filter(|_| self.withholds) {
            node.get_mut(key).into_iter().for_each(|text| *text = NOTE.into());
        }
        node
    }
}

/// The repository that an object is in.
pub(super) fn home(node: &Value) -> Option<Repository> {
    let pointers = ["/nameWithOwner", "/repository/nameWithOwner", "/discussion/repository/nameWithOwner"];
    pointers.iter().find_map(|pointer| Repository::parse(node.pointer(pointer)?.as_str()?))
}

/// The same whether the object is elsewhere or does not exist, so that ids cannot be probed.
pub(super) fn outside() -> Refusal {
    Refusal::new(Reason::Repository, "An id in this document belongs to none of this agent's repositories.")
}

const QUERY: &str = "query SandboxNodes($ids: [ID!]!) { nodes(ids: $ids) { __typename id
  ...on Repository { nameWithOwner }
  ...on RepositoryNode { repository { nameWithOwner } }
  ...on Issue { number url body labels(first: 100) { nodes { name } } assignees(first: 100) { nodes { login } } }
  ...on PullRequest {
    number url body headRefOid labels(first: 100) { nodes { name } } assignees(first: 100) { nodes { login } }
    reviewRequests(first: 100) { nodes { requestedReviewer { ...on Actor { login } ...on Team { slug } } } }
  }
  ...on IssueComment { fullDatabaseId body }
  ...on PullRequestReview { fullDatabaseId pullRequest { number } }
  ...on PullRequestReviewThread {
    repository { nameWithOwner } pullRequest { number } comments(first: 1) { nodes { fullDatabaseId } }
  }
  ...on Discussion { number title }
  ...on DiscussionComment { url discussion { repository { nameWithOwner } } }
  ...on Label { name repository { nameWithOwner } }
  ...on Milestone { title repository { nameWithOwner } }
  ...on Ref { name prefix repository { nameWithOwner } }
  ...on Release { repository { nameWithOwner } }
  ...on Commit { repository { nameWithOwner } }
  ...on CheckRun { repository { nameWithOwner } }
  ...on Actor { login }
  ...on Team { slug }
} }";

const HOMELESS: [&str; 6] = ["User", "Bot", "Mannequin", "Organization", "Team", "IssueType"];
/// GitHub's own limit for `nodes`.
const MOST_IDS: usize = 100;
const LONGEST_ID: usize = 1000;
