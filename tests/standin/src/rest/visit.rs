//! A request together with the repository that it is about, and the usual replies.

use serde_json::{Value, json};

use super::model::{self, Model};
use super::objects;
use super::values::{is, merge};
use crate::github::GitHub;
use crate::message::{Request, Response, json, with_header};

/// One request to one repository.
pub(super) struct Visit<'a> {
    pub github: &'a GitHub,
    pub request: &'a Request,
    pub model: &'a mut Model,
    pub index: usize,
}

impl Visit<'_> {
    pub(super) fn repository(&mut self) -> &mut model::Repository {
        &mut self.model.repositories[self.index]
    }

    /// An object as GitHub shows it, with its addresses.
    pub(super) fn show(&self, kind: &str, object: &Value) -> Value {
        objects::show(self.request, &self.model.repositories[self.index], kind, object)
    }

    /// The objects of a kind that `keep` accepts.
    pub(super) fn select(&mut self, kind: &str, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
        let kept: Vec<Value> =
            self.repository().all(kind).iter().filter(|object| keep(object)).cloned().collect();
        kept.iter().map(|object| self.show(kind, object)).collect()
    }

    pub(super) fn find(&mut self, kind: &str, key: &str, wanted: &str) -> Option<&mut Value> {
        self.repository().all(kind).iter_mut().find(|object| is(&object[key], wanted))
    }

    /// Stores the request's body, over `fields`, as a new object.
    pub(super) fn create(&mut self, kind: &str, fields: Value) -> Response {
        let mut object = self.model.new_object(kind, fields);
        merge(&mut object, &self.request.json());
        self.repository().all(kind).push(object.clone());
        json(201, &self.show(kind, &object))
    }

    /// Reads, updates or deletes the object whose `key` is `wanted`.
    pub(super) fn one(&mut self, method: &str, kind: &str, key: &str, wanted: &str) -> Option<Response> {
        let changes = self.request.json();
        let object = self.find(kind, key, wanted)?;
        merge(object, &changes);
        let object = object.clone();
        if method == "DELETE" {
            self.repository().all(kind).retain(|other| *other != object);
            return Some(no_content());
        }
        Some(json(200, &self.show(kind, &object)))
    }

    pub(super) fn page(&self, items: &[Value]) -> Response {
        let skipped = if self.request.path.starts_with("/repos/") { 4 } else { 3 };
        let rest = self.request.path.splitn(skipped + 1, '/').last().unwrap_or_default();
        page(self.request, &format!("/repositories/{}/{rest}", self.model.repositories[self.index].id), items)
    }

    pub(super) fn list(&mut self, kind: &str, keep: impl Fn(&Value) -> bool) -> Response {
        let items = self.select(kind, keep);
        self.page(&items)
    }

    /// Lists or adds to the objects that belong to another, which `key` names by its number or id.
    pub(super) fn children(&mut self, method: &str, kind: &str, key: &str, parent: &str) -> Option<Response> {
        let parent: u64 = parent.parse().ok()?;
        Some(if method == "POST" {
            self.create(kind, json!({ key: parent }))
        } else {
            self.list(kind, |it| it[key] == parent)
        })
    }
}

/// One page of a list, with a link to the next under `path`.
pub(super) fn page(request: &Request, path: &str, items: &[Value]) -> Response {
    let number = |name| request.query(name).and_then(|text| text.parse::<usize>().ok()).filter(|&n| n > 0);
    let (page, size) = (number("page").unwrap_or(1), number("per_page").unwrap_or(30));
    let response = json(200, &json!(items.chunks(size).nth(page - 1).unwrap_or_default()));
    if page * size >= items.len() {
        return response;
    }
    let kept = request.raw_query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
    let query: String = kept.map(|pair| format!("{pair}&")).collect();
    with_header(
        response,
        "link",
        &format!("<{}{path}?{query}page={}>; rel=\"next\"", request.api_url(), page + 1),
    )
}

/// A list in the wrapping that some of the API uses.
pub(super) fn counted(key: &str, items: Vec<Value>) -> Response {
    json(200, &json!({ "total_count": items.len(), "incomplete_results": false, key: items }))
}

pub(super) fn no_content() -> Response {
    crate::message::respond(204, "text/plain", "")
}
