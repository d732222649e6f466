//! Raw files, archives, logs, artifacts and release assets, and the storage behind signed URLs.

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{Visit, found};
use crate::github::GitHub;
use crate::message::{ENTERPRISE_SERVER, Request, Response, error, respond};

pub(super) const SIGNATURE: &str = "signed+by/github=";

/// A redirect to a signed URL on a storage host, at which `content` is then served.
fn redirect(github: &GitHub, host: &str, content: impl Into<Bytes>) -> Response {
    let content = content.into();
    let path = format!("/stored/{}", hex::encode(Sha256::digest(&content)));
    github.git.storage.lock().insert(path.clone(), content);
    found(&format!("https://{host}{path}?signature={}", signature()))
}

/// [`SIGNATURE`] as it stands in a query.
pub(super) fn signature() -> String {
    url::form_urlencoded::byte_serialize(SIGNATURE.as_bytes()).collect()
}

pub(super) fn storage(github: &GitHub, request: &Request) -> Response {
    let expected = request.path.starts_with("/lfs/").then_some(AUTHORIZATION);
    if request.query("signature").as_deref() != Some(SIGNATURE) || request.header("authorization") != expected
    {
        return error(403, "The signature does not match");
    }
    let mut storage = github.git.storage.lock();
    if request.method == "PUT" {
        storage.insert(request.path.clone(), request.body.clone());
        return respond(200, "text/plain", "");
    }
    storage.get(&request.path).map_or_else(|| error(404, "Not Found"), |it| respond(200, BINARY, it.clone()))
}

pub(super) fn api(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    let stored = |host, content: String| Some(redirect(visit.github, host, content));
    let pipelines = format!("{ENTERPRISE_SERVER}/_services/pipelines");
    let actions = if visit.request.host == ENTERPRISE_SERVER { &pipelines } else { ACTIONS };
    match (method, rest) {
        ("GET", ["dependency-graph", "sbom", "fetch-report", id]) => {
            stored(ACTIONS, format!("Report {id}\n"))
        }
        ("GET", ["tarball", revision @ ..]) => Some(archive(visit, "legacy.tar.gz", &revision.join("/"))),
        ("GET", ["zipball", revision @ ..]) => Some(archive(visit, "legacy.zip", &revision.join("/"))),
        ("GET", ["actions", "jobs", id, "logs"]) => stored(actions, format!("Log of job {id}\n")),
        ("GET", ["actions", "runs", _, "logs"] | ["actions", "artifacts", _, "zip"]) => Some(redirect(
            visit.github,
            actions,
            visit.bare().pipe(&["archive", "--format=zip", "HEAD"], b"")?,
        )),
        ("GET", ["releases", "assets", id]) if visit.request.header("accept") == Some(BINARY) => {
            stored(ASSETS, format!("Asset {id}\n"))
        }
        _ => None,
    }
}

pub(super) fn web(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    match (method, rest) {
        ("GET", ["archive", file @ ..]) => ["tar.gz", "zip"].into_iter().find_map(|format| {
            Some(archive(visit, format, file.join("/").strip_suffix(format)?.strip_suffix('.')?))
        }),
        ("GET", ["raw", file @ ..]) => {
            Some(found(&format!("https://raw.githubusercontent.com/{}/{}", visit.full_name, file.join("/"))))
        }
        ("GET", ["releases", "download", .., name]) => {
            Some(redirect(visit.github, ASSETS, format!("Asset {name}\n")))
        }
        _ => None,
    }
}

pub(super) fn raw(visit: &Visit, rest: &[&str]) -> Option<Response> {
    let bare = visit.bare();
    let read = |split| bare.read(&format!("{}:{}", rest[..split].join("/"), rest[split..].join("/")));
    Some(respond(200, "text/plain; charset=utf-8", (1..rest.len()).find_map(read)?))
}

pub(super) fn codeload(visit: &Visit, rest: &[&str]) -> Option<Response> {
    let (format, revision) = rest.split_first()?;
    let (bare, format) = (visit.bare(), format!("--format={}", format.trim_start_matches("legacy.")));
    let commit = bare.resolve(&revision.join("/"))?;
    Some(respond(200, BINARY, bare.pipe(&["archive", &format, "--prefix=archive/", &commit], b"")?))
}

fn archive(visit: &Visit, format: &str, revision: &str) -> Response {
    let revision = if revision.is_empty() { "main" } else { revision };
    found(&format!(
        "https://codeload.github.com/{}/{format}/{revision}?token={}",
        visit.full_name,
        signature()
    ))
}

const BINARY: &str = "application/octet-stream";
const ACTIONS: &str = "productionresultssa0.blob.core.windows.net";
const ASSETS: &str = "release-assets.githubusercontent.com";

/// The credential that the batch call hands out.
pub(super) const AUTHORIZATION: &str = "RemoteAuth storage-credential";
