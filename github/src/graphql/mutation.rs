//! One mutation: its target, and its input in REST's terms.

use sandbox_policies::call::Refusal;
use sandbox_policies::{Operation, Repository};
use serde_json::{Map, Value, json};

use super::document::Field;
use super::error::unlisted;
use super::nodes::{Nodes, home};
use crate::operation::effects;

/// A mutation, with what its ids stand for.
pub(super) struct Mutation<'a> {
    pub(super) name: &'a str,
    /// The operation that the allow-list gives it.
    pub(super) usual: Operation,
    pub(super) input: &'a Value,
    pub(super) nodes: &'a Nodes,
}

impl<'a> Mutation<'a> {
    pub(super) fn of(root: &'a Field, nodes: &'a Nodes) -> Option<Self> {
        Some(Self {
            name: &root.name,
            usual: *root.rule.operations.first()?,
            input: root.argument("input"),
            nodes,
        })
    }

    /// The object that it changes, or in which it makes another.
    pub(super) fn target(&self) -> &'a Value {
        let id = TARGETS.iter().find_map(|key| self.input.get(key)).unwrap_or(&self.input["branch"]["id"]);
        self.nodes.get(id)
    }

    pub(super) fn repository(&self) -> Result<Repository, Refusal> {
        if TARGETS.iter().filter(|key| self.input.get(key).is_some()).count() > 1 {
            return Err(Refusal::malformed(format!("{} must name its target by one id.", self.name)));
        }
        match (home(self.target()), self.input["branch"]["repositoryNameWithOwner"].as_str()) {
            (Some(repository), None) => Ok(repository),
            (None, Some(name)) if self.target().is_null() => {
                let (owner, name) = name.split_once('/').unwrap_or_default();
                effects::repository(owner, name)
            }
            _ => Err(Refusal::malformed(format!("{} must name one object in a repository.", self.name))),
        }
    }

    /// What a mutation's result is made from: each of its objects is the one made, or else the target.
    pub(super) fn payload(&self, root: &Field, made: Option<&Value>) -> Value {
        let object = |child: &Field| match (child.name.as_str(), made) {
            ("clientMutationId", _) => self.input["clientMutationId"].clone(),
            ("actor", _) => Value::Null,
            ("commentEdge", Some(made)) => json!({ "node": made }),
            ("subject", _) | (_, None) => self.nodes.quote(self.target()),
            (_, Some(made)) => made.clone(),
        };
        Value::Object(root.children.iter().map(|child| (child.name.to_string(), object(child))).collect())
    }

    /// The parameter that names the target in a REST path, if the target is of one of these types.
    pub(super) fn on(
        &self,
        kinds: &[&str],
        parameter: &str,
        value: &Value,
    ) -> Result<Map<String, Value>, Refusal> {
        let kind = self.target()["__typename"].as_str().unwrap_or_default();
        if !kinds.contains(&kind) {
            return Err(unlisted(format_args!("{} on a {kind}", self.name)));
        }
        Ok(Some((parameter.to_owned(), text(value).into()))
            .filter(|_| !value.is_null())
            .into_iter()
            .collect())
    }

    pub(super) fn ref_name(&self) -> String {
        text(&self.target()["prefix"]) + &text(&self.target()["name"])
    }

    /// The input as a REST body: under REST's keys, and with names in place of ids.
    pub(super) fn body(&self) -> Value {
        let mut body = Map::new();
        for (key, value) in self.input.as_object().into_iter().flatten() {
            let value = match (key.as_str(), value) {
                (key, _) if key == "clientMutationId" || TARGETS.contains(&key) => continue,
                ("branch" | "fileChanges", _) => continue,
                (
                    "state" | "stateReason" | "mergeMethod" | "lockReason" | "updateMethod",
                    Value::String(choice),
                ) => choice.to_lowercase().into(),
                (key, Value::Array(_)) if key.ends_with("Ids") => self.names(&[key]).into(),
                (key, Value::String(_)) if key.ends_with("Id") => self.name_of(value).into(),
                _ => value.clone(),
            };
            let key = REST_KEYS.iter().find(|(own, _)| own == key).map_or(key.as_str(), |(_, rest)| rest);
            let key = match (self.name, key) {
                ("createRef", "name") => "ref",
                ("updateLabel", "name") => "new_name",
                _ => key,
            };
            body.insert(key.to_owned(), value);
        }
        body.into()
    }

    /// The names in these lists of ids or logins, or `None` if none of the lists is given.
    pub(super) fn names(&self, keys: &[&str]) -> Option<Vec<String>> {
        let mut lists = keys
            .iter()
            .filter_map(|key| Some((key.ends_with("Ids"), self.input[key].as_array()?)))
            .peekable();
        lists.peek()?;
        let name = |are_ids, item| if are_ids { self.name_of(item) } else { text(item) };
        Some(lists.flat_map(|(are_ids, list)| list.iter().map(move |item| name(are_ids, item))).collect())
    }

    fn name_of(&self, id: &Value) -> String {
        let node = self.nodes.get(id);
        match (home(node), node.get("number")) {
            (Some(repository), Some(number)) => format!("{repository}#{number}"),
            _ => text(label(node).unwrap_or(id)),
        }
    }
}

/// What is added to a list, and what is removed from it.
pub(super) type Change = (Vec<String>, Vec<String>);

/// How a whole new list differs from the connection that an object has now.
pub(super) fn replace(wanted: Option<Vec<String>>, current: &Value) -> Change {
    let Some(wanted) = wanted else { return Change::default() };
    let nodes = current["nodes"].as_array().into_iter().flatten();
    let current: Vec<_> =
        nodes.filter_map(|node| label(node.get("requestedReviewer").unwrap_or(node))).map(text).collect();
    // A team is asked for as `organization/slug`.
    let is_same = |wanted: &str, held: &str| {
        [wanted, wanted.rsplit('/').next().unwrap_or(wanted)].iter().any(|it| it.eq_ignore_ascii_case(held))
    };
    let added = wanted.iter().filter(|wanted| !current.iter().any(|held| wanted.eq_ignore_ascii_case(held)));
    let removed = current.iter().filter(|held| !wanted.iter().any(|wanted| is_same(wanted, held)));
    (added.cloned().collect(), removed.cloned().collect())
}

pub(super) fn listing(key: &str, names: Vec<String>) -> Value {
    if names.is_empty() { Value::Null } else { json!({ key: names }) }
}

fn label(node: &Value) -> Option<&Value> {
    ["nameWithOwner", "name", "login", "slug", "title", "url"].iter().find_map(|key| node.get(key))
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The inputs that name a mutation's target.
const TARGETS: [&str; 13] = [
    "id",
    "issueId",
    "subjectId",
    "labelableId",
    "assignableId",
    "lockableId",
    "pullRequestId",
    "pullRequestReviewId",
    "pullRequestReviewThreadId",
    "threadId",
    "discussionId",
    "refId",
    "repositoryId",
];

const REST_KEYS: [(&str, &str); 23] = [
    ("assigneeIds", "assignees"),
    ("baseRefName", "base"),
    ("blockingIssueId", "blocked_by"),
    ("commitBody", "commit_message"),
    ("commitHeadline", "commit_title"),
    ("commitMessage", "commit_message"),
    ("commitOID", "commit_id"),
    ("duplicateIssueId", "duplicate_of"),
    ("expectedHeadOid", "sha"),
    ("headRefName", "head"),
    ("headRepositoryId", "head_repo"),
    ("issueTypeId", "type"),
    ("labelIds", "labels"),
    ("lockReason", "lock_reason"),
    ("maintainerCanModify", "maintainer_can_modify"),
    ("mergeMethod", "merge_method"),
    ("milestoneId", "milestone"),
    ("oid", "sha"),
    ("parentIssueId", "parent"),
    ("replyToId", "in_reply_to"),
    ("stateReason", "state_reason"),
    ("subIssueId", "sub_issue"),
    ("updateMethod", "update_method"),
];
