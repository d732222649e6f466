//! Links to GitHub's pages, as people paste them. A page cannot be filtered and takes no token, so each link
//! is read as the API call that gives the same content, and is judged as that.

use bytes::Bytes;
use http::header::{ACCEPT, ETAG, LOCATION};
use http::response::Parts;
use http::{HeaderValue, Method, StatusCode};
use sandbox_policies::call::Request;

use crate::base::hosts::{Hosts, Service};

/// Makes a request for a page into one for its content. Any other request stays as it is.
pub(crate) fn redirect(hosts: &Hosts, request: &mut Request) {
    let Some((Service::Web, path)) = hosts.locate(&request.host, request.path_and_query.path()) else {
        return;
    };
    let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
    let ([owner, name, page @ ..], &Method::GET | &Method::HEAD) = (&segments[..], &request.method) else {
        return;
    };
    let wants_json = request.headers.get(ACCEPT).is_some_and(|accept| accept == "application/json");
    let api = |below: String, accept| (Service::Api, format!("/repos/{owner}/{name}/{below}"), accept);
    let change = |kind: &str, id: &str| match id.rsplit_once('.') {
        Some((id, "diff")) => api(format!("{kind}/{id}"), "application/vnd.github.diff"),
        Some((id, "patch")) => api(format!("{kind}/{id}"), "application/vnd.github.patch"),
        _ => api(format!("{kind}/{id}"), JSON),
    };
    let (service, target, accept) = match page {
        ["issues", number] if number.parse::<u64>().is_ok() => api(format!("issues/{number}"), JSON),
        ["pull", number] => change("pulls", number),
        ["pull", number, list @ ("files" | "commits")] => api(format!("pulls/{number}/{list}"), JSON),
        ["commit", id] | ["pull", _, "commits", id] => change("commits", id),
        ["releases", "tag", tag @ ..] if !tag.is_empty() => {
            api(format!("releases/tags/{}", tag.join("/")), JSON)
        }
        ["releases", "latest"] if wants_json => api("releases/latest".into(), JSON),
        ["releases", "latest"] => api(format!("releases/latest?{AS_REDIRECT}"), JSON),
        ["blob", file @ ..] => (Service::Raw, format!("/{owner}/{name}/{}", file.join("/")), "*/*"),
        _ => return,
    };
    let (host, prefix) = hosts.address(service);
    let Ok(target) = format!("{prefix}{target}").try_into() else { return };
    (request.host, request.path_and_query) = (host.to_owned(), target);
    request.headers.insert(ACCEPT, HeaderValue::from_static(accept));
    if is_for_redirect(request) {
        request.method = Method::GET;
    }
}

/// Installers learn the latest version from where its page redirects to.
pub(crate) fn answer(request: &Request, head: &mut Parts, body: Bytes) -> Bytes {
    if !is_for_redirect(request) || head.status != StatusCode::OK {
        return body;
    }
    let release: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(Ok(page)) = release["html_url"].as_str().map(HeaderValue::try_from) else { return body };
    head.status = StatusCode::FOUND;
    head.headers.remove(ETAG);
    head.headers.insert(LOCATION, page);
    Bytes::new()
}

fn is_for_redirect(request: &Request) -> bool {
    request.path_and_query.query() == Some(AS_REDIRECT)
        && request.path_and_query.path().ends_with("/releases/latest")
}

const JSON: &str = "application/vnd.github+json";
/// Marks the request until its reply comes. GitHub passes over a parameter that it does not know.
const AS_REDIRECT: &str = "as=redirect";
