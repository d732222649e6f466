//! What GitHub would answer to a REST write, as far as clients need it to carry on.

use http::{Method, StatusCode};
use sandbox_policies::Repository;
use sandbox_policies::call::Call;
use serde_json::{Value, json};

use super::ids::{Ids, Kind, Placeholder, text_of};
use super::memory::Memory;
use crate::base::hosts::{Hosts, Service};
use crate::base::path::encode;

/// One reply in the making.
pub(super) struct Maker<'a> {
    pub(super) ids: &'a Ids,
    pub(super) hosts: &'a Hosts,
    pub(super) call: &'a Call,
    pub(super) repository: Option<&'a Repository>,
    pub(super) placeholders: Vec<Placeholder>,
}

impl Maker<'_> {
    /// The object that the write makes or changes, and its path. `input` is the write's, abridged.
    pub(super) fn make(&mut self, memory: &Memory, input: &Value) -> (StatusCode, Value, String) {
        let path = self.call.path.clone().unwrap_or_default();
        let operation = self.call.actions.first().and_then(|action| action.part_of.or(action.operation));
        let name = operation.map(|operation| operation.name()).unwrap_or_default();
        let is_new = self.call.request.method == Method::POST;

        let mut object = memory.recall(&path).cloned().unwrap_or_else(|| json!({}));
        for (key, value) in input.as_object().into_iter().flatten() {
            match key.as_str() {
                "owner" | "repo" => {}
                "issue_number" | "pull_number" if !is_new => object["number"] = value.clone(),
                _ => object[key] = as_returned(key, value),
            }
        }
        let own_path = if is_new { self.create(name, &path, input, &mut object) } else { path };
        if name == "repos/create-or-update-file-contents" || name == "repos/delete-file" {
            let content = json!({ "type": "file", "path": input["path"], "url": self.url(&own_path) });
            object["content"] = content;
            object["content"]["sha"] = self.id(Kind::GitObject, "/content/sha");
            object["commit"] = json!({ "sha": self.id(Kind::GitObject, "/commit/sha") });
        } else if name == "pulls/merge" {
            object["merged"] = true.into();
            object["sha"] = self.id(Kind::GitObject, "/sha");
        } else if name == "git/create-ref" || name == "git/update-ref" {
            object["object"] = json!({ "type": "commit", "sha": input["sha"] });
        }
        object["url"] = self.url(&own_path).into();
        object["updated_at"] = now();
        // PyGithub reports these as failed with any other status, and an agent would then send them again.
        let status = match name {
            "actions/cancel-workflow-run" => StatusCode::ACCEPTED,
            "repos/create-dispatch-event" => StatusCode::NO_CONTENT,
            _ if is_new && name != "actions/create-workflow-dispatch" => StatusCode::CREATED,
            _ => StatusCode::OK,
        };
        (status, object, own_path)
    }

    /// Gives a new object its ids, and says where it would be.
    fn create(&mut self, operation: &str, path: &str, input: &Value, object: &mut Value) -> String {
        let repository = self.repository.map(ToString::to_string).unwrap_or_default();
        let web = self.hosts.url(Service::Web, &format!("/{repository}"));
        object["id"] = self.id(Kind::Database, "/id");
        object["node_id"] = self.id(Kind::Node, "/node_id");
        object["user"] = json!({ "login": "sandbox-dry-run", "type": "Bot" });
        object["html_url"] = web.as_str().into();
        object["created_at"] = now();
        let id = text_of(&object["id"]);
        let given = |name| input[name].as_str().unwrap_or_default();
        match operation {
            "issues/create" | "pulls/create" => {
                object["number"] = self.id(Kind::Number, "/number");
                object["state"] = "open".into();
                let (number, mut page) = (text_of(&object["number"]), "issues");
                if operation == "pulls/create" {
                    object["issue_url"] = self.url(&format!("/repos/{repository}/issues/{number}")).into();
                    object["head"]["sha"] = self.id(Kind::GitObject, "/head/sha");
                    page = "pull";
                }
                object["html_url"] = format!("{web}/{page}/{number}").into();
                format!("{path}/{number}")
            }
            "issues/create-comment" => format!("/repos/{repository}/issues/comments/{id}"),
            "pulls/create-review-comment" | "pulls/create-reply-for-review-comment" => {
                format!("/repos/{repository}/pulls/comments/{id}")
            }
            "issues/create-label" => format!("{path}/{}", encode(given("name"))),
            "git/create-ref" => format!("{path}/{}", given("ref").trim_start_matches("refs/")),
            "git/create-blob" | "git/create-tree" | "git/create-commit" | "git/create-tag"
            | "repos/merge" => {
                object["sha"] = self.id(Kind::GitObject, "/sha");
                format!("{path}/{}", text_of(&object["sha"]))
            }
            "repos/create-release" => {
                let assets = self.hosts.url(Service::Uploads, &format!("{path}/{id}/assets"));
                object["upload_url"] = format!("{assets}{{?name,label}}").into();
                format!("{path}/{id}")
            }
            _ => format!("{path}/{id}"),
        }
    }

    /// A new id, for the place in the reply that `pointer` names.
    fn id(&mut self, kind: Kind, pointer: &str) -> Value {
        let id = self.ids.next(kind);
        self.placeholders.push(Placeholder { id: text_of(&id), pointer: pointer.to_owned() });
        id
    }

    fn url(&self, path: &str) -> String {
        self.hosts.url(Service::Api, path)
    }
}

/// GitHub takes names where it returns objects.
fn as_returned(key: &str, value: &Value) -> Value {
    let member = match key {
        "labels" => "name",
        "assignee" | "assignees" => "login",
        "head" | "base" => "ref",
        "tree" | "parents" | "object" => "sha",
        "milestone" => "number",
        _ => return value.clone(),
    };
    let wrap = |it: &Value| if it.is_object() || it.is_null() { it.clone() } else { json!({ member: it }) };
    match value {
        Value::Array(items) if !matches!(key, "head" | "base") => items.iter().map(wrap).collect(),
        single => wrap(single),
    }
}

fn now() -> Value {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string().into()
}
