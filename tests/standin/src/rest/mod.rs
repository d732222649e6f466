//! The REST API, apart from what needs git's objects.

mod account;
mod issues;
pub mod model;
mod objects;
mod pulls;
mod repository;
pub mod seed;
mod values;
mod visit;

use serde_json::json;

use self::values::{is, merge};
use self::visit::{Visit, counted, no_content, page};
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
