//! A mutation's input in REST's terms.

use serde_json::{Map, Value, json};

use super::nodes::home;
use super::translate::{Mutation, TARGETS};

impl Mutation<'_> {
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

const REST_KEYS: [(&str, &str); 24] = [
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
    ("name", "ref"),
    ("oid", "sha"),
    ("parentIssueId", "parent"),
    ("replyToId", "in_reply_to"),
    ("stateReason", "state_reason"),
    ("subIssueId", "sub_issue"),
    ("updateMethod", "update_method"),
];
