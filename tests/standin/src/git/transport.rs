//! Fetches and pushes, served by `git http-backend`.

use bytes::Bytes;

use super::{Visit, bare};
use crate::message::{Response, error, respond, with_header};

pub(super) fn handle(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    let request = visit.request;
    let service = match (method, rest) {
        ("GET", ["info", "refs"]) => request.query("service")?,
        ("POST", [service @ ("git-upload-pack" | "git-receive-pack")]) => (*service).into(),
        _ => return None,
    };
    // As on GitHub, git takes a token only as a password.
    let is_basic = request.header("authorization").map(|value| value.starts_with("Basic "));
    if is_basic == Some(false) || is_basic.is_none() && service == "git-receive-pack" {
        return Some(challenge());
    }

    let bare = visit.bare();
    let mut backend = bare.git();
    for setting in SETTINGS {
        backend.args(["-c", setting]);
    }
    backend.arg("http-backend").env_remove("GIT_DIR").env("GIT_PROJECT_ROOT", &bare.0).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", method),
        ("PATH_INFO", &format!("/{}", rest.join("/"))),
        ("QUERY_STRING", &request.raw_query),
        ("CONTENT_TYPE", request.header("content-type").unwrap_or_default()),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding").unwrap_or_default()),
        ("GIT_PROTOCOL", request.header("git-protocol").unwrap_or_default()),
    ]);
    Some(
        bare::run(&mut backend, &request.body).and_then(from_cgi).unwrap_or_else(|| error(500, "git failed")),
    )
}

pub(super) fn challenge() -> Response {
    with_header(
        respond(401, "text/plain", "Repository not found.\n"),
        "www-authenticate",
        "Basic realm=\"GitHub\"",
    )
}

fn from_cgi(output: Vec<u8>) -> Option<Response> {
    let output = Bytes::from(output);
    let end = output.windows(4).position(|window| window == b"\r\n\r\n")?;
    let head = str::from_utf8(&output[..end]).ok()?;
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = header("Status: ").and_then(|status| status.get(..3)?.parse().ok()).unwrap_or(200);
    Some(respond(status, header("Content-Type: ").unwrap_or("text/plain"), output.slice(end + 4..)))
}

const SETTINGS: [&str; 6] = [
    "http.receivepack=true",
    "receive.advertisePushOptions=true",
    "receive.autogc=false",
    "receive.denyDeleteCurrent=ignore",
    "uploadpack.allowFilter=true",
    "uploadpack.allowAnySHA1InWant=true",
];
