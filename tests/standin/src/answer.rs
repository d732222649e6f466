//! The token check, and which part answers a request.

use std::sync::atomic::Ordering;

use crate::github::GitHub;
use crate::message::{Request, Response, Service, error, with_header};
use crate::{app, git, graphql, rest};

/// Answers a request. It may block.
pub fn answer(github: &GitHub, request: &Request) -> Response {
    let parts = [app::handle, check_token, git::handle, graphql::handle, rest::handle];
    let response = parts.iter().find_map(|part| part(github, request));
    let id = format!("STAND:IN:{:04}", github.answered.fetch_add(1, Ordering::Relaxed));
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

/// Refuses a wrong credential, and a write to the API without one. Each part hides what is private.
fn check_token(github: &GitHub, request: &Request) -> Option<Response> {
    let is_signed = request.service == Service::Storage || request.host == "lfs.github.com";
    if is_signed || github.is_authenticated(request) {
        return None;
    }
    if request.header("authorization").is_some() {
        return Some(error(401, "Bad credentials"));
    }
    let is_api = matches!(request.service, Service::Api | Service::Uploads);
    (is_api && !request.method.is_safe()).then(|| error(401, "Requires authentication"))
}

const QUOTA: [(&str, &str); 3] =
    [("x-ratelimit-limit", "5000"), ("x-ratelimit-remaining", "4999"), ("x-ratelimit-reset", "2000000000")];
