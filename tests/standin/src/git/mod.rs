//! Everything that needs git's objects: git over HTTPS, LFS, downloads, and part of REST.

mod bare;
mod contents;
mod data;
mod downloads;
mod history;
mod lfs;
mod transport;

use std::collections::HashMap;
use std::path::PathBuf;

pub use bare::Bare;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::github::GitHub;
use crate::message::{Request, Response, Service, error, with_header};

/// What the git side keeps in memory.
#[derive(Default)]
pub struct State {
    seeding: Mutex<()>,
    /// What lies behind signed URLs, LFS objects included, by path.
    storage: Mutex<HashMap<String, Bytes>>,
}

/// The bare repository with this id. It does not lock the model.
///
/// On first use it gets one commit on `main`, with `README.md`, `src/app.py` and a workflow.
pub fn directory(github: &GitHub, repository_id: u64) -> PathBuf {
    let path = github.directory.join(format!("{repository_id}.git"));
    let _one_at_a_time = github.git.seeding.lock();
    if !path.exists() {
        Bare::seed(&path, if repository_id == 2001 { "CONFIDENTIAL plans\n" } else { "# App\n" });
    }
    path
}

/// The same repository, to run git in.
pub fn open(github: &GitHub, repository_id: u64) -> Bare {
    Bare(directory(github, repository_id))
}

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
        || request.header("authorization") == Some(lfs::AUTHORIZATION);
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

/// One request to one repository.
struct Visit<'a> {
    github: &'a GitHub,
    request: &'a Request,
    id: u64,
    full_name: String,
}

impl Visit<'_> {
    fn bare(&self) -> Bare {
        open(self.github, self.id)
    }

    fn api_url(&self, rest: &str) -> String {
        format!("{}/repos/{}/{rest}", self.request.api_url(), self.full_name)
    }

    fn web_url(&self, rest: &str) -> String {
        format!("{}/{}/{rest}", self.request.web_url(), self.full_name)
    }

    /// Whether `Accept` asks for this media type of GitHub's: `raw`, `diff`.
    fn wants(&self, media: &str) -> bool {
        self.request.header("accept").is_some_and(|accept| accept.contains(&format!(".{media}")))
    }
}

fn found(location: &str) -> Response {
    with_header(crate::message::respond(302, "text/html", ""), "location", location)
}
