//! The model's objects as GraphQL's nodes. Each is REST's JSON, with `__typename` and its repository's id.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::git::{self, Bare};
use crate::github::GitHub;
use crate::message::Request;

#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub github: &'a GitHub,
    pub request: &'a Request,
}

impl Store<'_> {
    pub fn repositories(self) -> Vec<Value> {
        let model = self.github.model.lock();
        let describe = |it: &crate::rest::model::Repository| {
            let (owner, name) = it.full_name.split_once('/').unwrap_or_default();
            let url = format!("{}/{}", self.request.web_url(), it.full_name);
            json!({
                "__typename": "Repository", "home": it.id, "id": it.id, "node_id": format!("R_{}", it.id),
                "name": name, "nameWithOwner": it.full_name, "owner": user(owner), "url": url, "isPrivate": it.private,
                "sshUrl": format!("git@github.com:{}.git", it.full_name), "description": format!("All about {name}"),
                "viewerPermission": "WRITE", "hasIssuesEnabled": true, "hasDiscussionsEnabled": true,
                "mergeCommitAllowed": true, "squashMergeAllowed": true, "tempCloneToken": "TEMPORARYCLONETOKEN",
            })
        };
        model.repositories.iter().map(describe).collect()
    }

    pub fn repository(self, id: &Value) -> Option<Value> {
        self.repositories().into_iter().find(|repository| repository["id"] == *id)
    }

    /// The repository that has, or once had, this name.
    pub fn named(self, name: &str) -> Option<Value> {
        let id = self.github.model.lock().named(name)?.id;
        self.repository(&id.into())
    }

    /// The objects of one kind, in all repositories, that `keep` accepts.
    pub fn select(self, kind: &str, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
        let type_name = KINDS.iter().find(|(own, _)| *own == kind).map(|(_, type_name)| type_name);
        let model = self.github.model.lock();
        let nodes = model.everywhere(kind).map(|(home, object)| {
            let mut node = object.clone();
            (node["__typename"], node["home"]) = (json!(type_name), home.id.into());
            node
        });
        nodes.filter(keep).collect()
    }

    /// The objects of one kind in the repository of `parent` whose `key` is `value`. With no key, all of them.
    pub fn within(self, parent: &Value, kind: &str, key: &str, value: &Value) -> Vec<Value> {
        self.select(kind, |it| it["home"] == parent["home"] && (key.is_empty() || it[key] == *value))
    }

    pub fn node(self, id: &Value) -> Option<Value> {
        let text = id.as_str()?;
        let Some((prefix, rest)) = text.split_once('_') else {
            // The older form of id.
            let old = String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?;
            let number: u64 = old.strip_prefix("05:Issue")?.parse().ok()?;
            return self.select("issues", |it| it["id"] == number).pop();
        };
        let in_git = rest
            .split_once('_')
            .and_then(|(home, name)| Some((json!({ "home": home.parse::<u64>().ok()? }), name)));
        match (prefix, in_git) {
            ("R", _) => self.repository(&rest.parse::<u64>().ok()?.into()),
            ("U", _) => Some(user(rest)),
            ("IT", _) => Some(issue_type()),
            ("PRRT", _) => self.node(&rest.into()).map(thread),
            ("REF", Some((home, name))) => self.reference(&home, name),
            ("C", Some((home, commit))) => self.commit(&home, commit),
            _ => KINDS.iter().find_map(|(kind, _)| self.select(kind, |it| it["node_id"] == text).pop()),
        }
    }

    /// Stores a new object in the repository of `parent`.
    pub fn create(self, parent: &Value, kind: &str, fields: Value) -> Option<Value> {
        let mut model = self.github.model.lock();
        let object = model.new_object(kind, fields);
        model.repositories.iter_mut().find(|it| it.id == parent["home"])?.all(kind).push(object.clone());
        drop(model);
        self.node(&object["node_id"])
    }

    /// Sets members of a stored object, or removes it if there are no changes.
    pub fn update(self, node: &Value, changes: Option<Value>) -> Option<Value> {
        let mut model = self.github.model.lock();
        for objects in model.repositories.iter_mut().flat_map(|it| it.collections.values_mut()) {
            objects.retain(|object| changes.is_some() || object["node_id"] != node["node_id"]);
            for object in objects.iter_mut().filter(|object| object["node_id"] == node["node_id"]) {
                object.as_object_mut()?.extend(changes.as_ref()?.as_object()?.clone());
            }
        }
        drop(model);
        self.node(&node["node_id"]).or(Some(json!({})))
    }

    pub fn bare(self, node: &Value) -> Bare {
        git::open(self.github, node["home"].as_u64().unwrap_or_default())
    }

    pub fn reference(self, parent: &Value, name: &str) -> Option<Value> {
        let full = self.bare(parent).text(&["rev-parse", "--symbolic-full-name", name])?;
        let (prefix, name) = full.split_at(full.match_indices('/').nth(1)?.0 + 1);
        let (home, id) = (&parent["home"], format!("REF_{}_{full}", parent["home"]));
        Some(
            json!({ "__typename": "Ref", "home": home, "node_id": id, "prefix": prefix, "name": name, "full": full }),
        )
    }

    pub fn commit(self, parent: &Value, revision: &str) -> Option<Value> {
        let shown = self.bare(parent).text(&["log", "-1", "--format=%H %s", revision, "--"])?;
        let ((oid, subject), home) = (shown.split_once(' ')?, &parent["home"]);
        Some(json!({
            "__typename": "Commit", "home": home, "node_id": format!("C_{home}_{oid}"), "oid": oid,
            "message": subject, "messageHeadline": subject,
        }))
    }
}

pub fn user(login: &str) -> Value {
    json!({ "__typename": "User", "login": login, "node_id": format!("U_{login}") })
}

pub fn issue_type() -> Value {
    json!({ "__typename": "IssueType", "node_id": "IT_1", "name": "Bug", "isEnabled": true })
}

/// The thread that a review comment starts.
pub fn thread(mut comment: Value) -> Value {
    comment["first"] = comment["node_id"].clone();
    comment["node_id"] = format!("PRRT_{}", comment["first"].as_str().unwrap_or_default()).into();
    comment["__typename"] = "PullRequestReviewThread".into();
    comment
}

const KINDS: [(&str, &str); 12] = [
    ("issues", "Issue"),
    ("pulls", "PullRequest"),
    ("comments", "IssueComment"),
    ("reactions", "Reaction"),
    ("labels", "Label"),
    ("milestones", "Milestone"),
    ("releases", "Release"),
    ("reviews", "PullRequestReview"),
    ("review_comments", "PullRequestReviewComment"),
    ("discussions", "Discussion"),
    ("discussion_comments", "DiscussionComment"),
    ("jobs", "CheckRun"),
];
