//! The REST API, apart from what needs git's objects.

mod account;
mod issues;
pub mod model;
mod objects;
mod pulls;
mod repository;
pub mod seed;

use serde_json::{Value, json};

use self::model::Model;
use crate::github::GitHub;
use crate::message::{Request, Response, Service, json, with_header};

/// Answers a REST call.
pub fn handle(github: &GitHub, request: &Request) -> Option<Response> {
    if !matches!(request.service, Service::Api | Service::Uploads) {
        return None;
    }
    let segments = request.segments();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let method = if request.method == "HEAD" { "GET" } else { request.method.as_str() };
    let model = &mut *github.model.lock();
    let (index, rest) = match &segments[..] {
        ["repos", owner, name, rest @ ..] => {
            let name = format!("{owner}/{name}");
            let repository = model.named(&name)?;
            let id = repository.id;
            if !repository.full_name.eq_ignore_ascii_case(&name) {
                let location =
                    [&format!("{}/repositories/{id}", request.api_url()), &rest.join("/")[..]].join("/");
                let moved =
                    json(if method == "GET" { 301 } else { 307 }, &json!({ "message": "Moved Permanently" }));
                return Some(with_header(moved, "location", location.trim_end_matches('/')));
            }
            (model.repositories.iter().position(|it| it.id == id)?, rest)
        }
        ["repositories", id, rest @ ..] => {
            (model.repositories.iter().position(|it| it.id.to_string() == *id)?, rest)
        }
        _ => return account::handle(model, request, method, &segments),
    };
    if model.repositories[index].private && !github.is_authenticated(request) {
        return None;
    }
    let mut visit = Visit { github, request, model, index };
    [issues::handle, pulls::handle, repository::handle].iter().find_map(|part| part(&mut visit, method, rest))
}

/// One request to one repository.
struct Visit<'a> {
    github: &'a GitHub,
    request: &'a Request,
    model: &'a mut Model,
    index: usize,
}

impl Visit<'_> {
    fn repository(&mut self) -> &mut model::Repository {
        &mut self.model.repositories[self.index]
    }

    /// An object as GitHub shows it, with its addresses.
    fn show(&self, kind: &str, object: &Value) -> Value {
        objects::show(self.request, &self.model.repositories[self.index], kind, object)
    }

    /// The objects of a kind that `keep` accepts.
    fn select(&mut self, kind: &str, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
        let kept: Vec<Value> =
            self.repository().all(kind).iter().filter(|object| keep(object)).cloned().collect();
        kept.iter().map(|object| self.show(kind, object)).collect()
    }

    fn find(&mut self, kind: &str, key: &str, wanted: &str) -> Option<&mut Value> {
        self.repository().all(kind).iter_mut().find(|object| is(&object[key], wanted))
    }

    /// Stores the request's body, over `fields`, as a new object.
    fn create(&mut self, kind: &str, fields: Value) -> Response {
        let mut object = self.model.new_object(kind, fields);
        merge(&mut object, &self.request.json());
        self.repository().all(kind).push(object.clone());
        json(201, &self.show(kind, &object))
    }

    /// Reads, updates or deletes the object whose `key` is `wanted`.
    fn one(&mut self, method: &str, kind: &str, key: &str, wanted: &str) -> Option<Response> {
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

    fn page(&self, items: &[Value]) -> Response {
        let skipped = if self.request.path.starts_with("/repos/") { 4 } else { 3 };
        let rest = self.request.path.splitn(skipped + 1, '/').last().unwrap_or_default();
        page(self.request, &format!("/repositories/{}/{rest}", self.model.repositories[self.index].id), items)
    }

    fn list(&mut self, kind: &str, keep: impl Fn(&Value) -> bool) -> Response {
        let items = self.select(kind, keep);
        self.page(&items)
    }

    /// Lists or adds to the objects that belong to another, which `key` names by its number or id.
    fn children(&mut self, method: &str, kind: &str, key: &str, parent: &str) -> Option<Response> {
        let parent: u64 = parent.parse().ok()?;
        Some(if method == "POST" {
            self.create(kind, json!({ key: parent }))
        } else {
            self.list(kind, |it| it[key] == parent)
        })
    }
}

/// One page of a list, with a link to the next under `path`.
fn page(request: &Request, path: &str, items: &[Value]) -> Response {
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
fn counted(key: &str, items: Vec<Value>) -> Response {
    json(200, &json!({ "total_count": items.len(), "incomplete_results": false, key: items }))
}

fn no_content() -> Response {
    crate::message::respond(204, "text/plain", "")
}

fn merge(object: &mut Value, changes: &Value) {
    for (key, value) in changes.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
}

/// Whether a string or a number reads as `text`.
fn is(value: &Value, text: &str) -> bool {
    value == text || value.as_u64().is_some_and(|number| Some(number) == text.parse().ok())
}
