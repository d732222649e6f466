//! Everything that needs git's objects: git over HTTPS, LFS, downloads, and part of REST.

mod bare;
mod contents;
mod data;
mod downloads;
mod history;
mod lfs;
mod state;
mod transport;
mod visit;

pub use bare::Bare;
pub use state::State;
pub use visit::open;
use visit::{Visit, found};

use crate::github::GitHub;
use crate::message::{Request, Response, Service, error};

/// Answers what needs git's objects.
pub fn handle(github: &GitHub, request: &Request) -> Option<Response> {
    if request.service == Service::Storage {
        return Some(downloads::storage(github, request));
    }
    // A slash in a ref or a file's path may come encoded.
    let slash =
        if request.path.contains("/matching-refs/") && request.path.ends_with('/') { "/" } else { "" };
    let path = request.segments().join("/") + slash;
    let segments: Vec<&str> = path.split('/').collect();
    let (name, rest) = match (request.service, segments.as_slice()) {
        (Service::Api, ["repositories", id, rest @ ..]) => ((*id).to_owned(), rest),
        (Service::Api, ["repos", owner, name, rest @ ..])
        | (Service::Web | Service::Raw | Service::Codeload, [owner, name, rest @ ..]) => {
            (format!("{owner}/{}", name.trim_end_matches(".git")), rest)
        }
        _ => return None,
    };
    let (id, full_name, is_private) = {
        let mut model = github.model.lock();
        let repository = match name.parse::<u64>() {
            Ok(id) => model.repositories.iter_mut().find(|repository| repository.id == id)?,
            Err(_) => model.named(&name)?,
        };
        (repository.id, repository.full_name.clone(), repository.private)
    };
    let is_signed = request.query("token").is_some_and(|token| token == downloads::SIGNATURE)
        || request.header("authorization") == Some(downloads::AUTHORIZATION);
    let is_hidden = is_private && !is_signed && !github.is_authenticated(request);
    let visit = Visit { github, request, id, full_name };
    let method = if request.method == "HEAD" { "GET" } else { request.method.as_str() };
    match request.service {
        Service::Web if is_hidden => Some(transport::challenge()),
        _ if is_hidden => Some(error(404, "Not Found")),
        // The rest of REST redirects a former name.
        Service::Api if name.contains('/') && !name.eq_ignore_ascii_case(&visit.full_name) => None,
        Service::Api => [contents::handle, data::handle, history::handle, downloads::api]
            .iter()
            .find_map(|part| part(&visit, method, rest)),
        Service::Web => [transport::handle, lfs::handle, downloads::web]
            .iter()
            .find_map(|part| part(&visit, method, rest)),
        Service::Raw => downloads::raw(&visit, rest),
        _ => downloads::codeload(&visit, rest),
    }
}
