//! GitHub's behaviour: the token check, and which part answers a request.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use sandbox_tests::TOKEN;

use crate::message::{Request, Response, Service, error, with_header};
use crate::rest::model::Model;
use crate::{app, git, graphql, rest};

/// Everything that the parts of the stand-in share.
pub struct GitHub {
    pub model: Mutex<Model>,
    /// A folder for bare repositories and other files.
    pub directory: PathBuf,
    pub app: app::State,
    pub git: git::State,
    answered: AtomicU64,
}

impl GitHub {
    pub fn new(directory: PathBuf) -> Self {
        let model = Mutex::new(rest::seed::model());
        Self { model, directory, app: app::State::default(), git: git::State::default(), answered: 1.into() }
    }

    /// Answers a request. It may block.
    pub fn answer(&self, request: &Request) -> Response {
        let parts = [app::handle, Self::check_token, git::handle, graphql::handle, rest::handle];
        let response = parts.iter().find_map(|part| part(self, request));
        let id = format!("STAND:IN:{:04}", self.answered.fetch_add(1, Ordering::Relaxed));
        let mut response = response.unwrap_or_else(|| error(404, "Not Found"));
        for (name, value) in QUOTA.into_iter().filter(|_| request.service == Service::Api) {
            response = with_header(response, name, value);
        }
        with_header(
            response.map(|body| if request.method == "HEAD" { Default::default() } else { body }),
            "x-github-request-id",
            &id,
        )
    }

    /// Whether the request carries the real token, or one that the App was given.
    pub fn is_authenticated(&self, request: &Request) -> bool {
        request.credential().is_some_and(|token| token == TOKEN || self.app.accepts(&token))
    }

    /// Refuses a wrong credential, and a write to the API without one. Each part hides what is private.
    fn check_token(&self, request: &Request) -> Option<Response> {
        let is_signed = request.service == Service::Storage || request.host == "lfs.github.com";
        if is_signed || self.is_authenticated(request) {
            return None;
        }
        if request.header("authorization").is_some() {
            return Some(error(401, "Bad credentials"));
        }
        let is_api = matches!(request.service, Service::Api | Service::Uploads);
        (is_api && !request.method.is_safe()).then(|| error(401, "Requires authentication"))
    }
}

const QUOTA: [(&str, &str); 3] =
    [("x-ratelimit-limit", "5000"), ("x-ratelimit-remaining", "4999"), ("x-ratelimit-reset", "2000000000")];
