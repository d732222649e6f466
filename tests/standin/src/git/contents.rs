//! The contents calls.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::bare::Entry;
use super::{Visit, data, downloads};
use crate::message::{Response, error, json, respond};

pub(super) fn handle(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    let response = match (method, rest) {
        ("GET", ["readme"]) => read(visit, "README.md"),
        ("GET", ["contents", path @ ..]) => read(visit, &path.join("/")),
        ("PUT" | "DELETE", ["contents", path @ ..]) => write(visit, method == "PUT", &path.join("/")),
        _ => return None,
    };
    Some(response.unwrap_or_else(|| error(404, "Not Found")))
}

fn read(visit: &Visit, path: &str) -> Option<Response> {
    let (bare, revision) = (visit.bare(), visit.request.query("ref").unwrap_or("HEAD".into()));
    let Some(content) = bare.read(&format!("{revision}:{path}")) else {
        let folder = if path.is_empty() { ".".into() } else { format!("{path}/") };
        let entries = bare.entries(&[&revision, &folder]).filter(|entries| !entries.is_empty())?;
        return Some(json(200, &entries.iter().map(|entry| describe(visit, &revision, entry)).collect()));
    };
    if visit.wants("raw") {
        return Some(respond(200, "application/vnd.github.raw", content));
    }
    let mut file = describe(visit, &revision, bare.entries(&[&revision, path])?.first()?);
    file["encoding"] = "base64".into();
    file["content"] = BASE64_STANDARD.encode(content).into();
    Some(json(200, &file))
}

fn write(visit: &Visit, is_put: bool, path: &str) -> Option<Response> {
    let (bare, input) = (visit.bare(), visit.request.json());
    let branch = input["branch"].as_str().unwrap_or("main").trim_start_matches("refs/heads/");
    let old = bare.entries(&[branch, path])?.pop().map(|entry| entry.id);
    if old.as_deref() != input["sha"].as_str() {
        return Some(error(409, "The file's sha does not match"));
    }
    let content = if is_put { Some(data::decode(input["content"].as_str()?)?) } else { None };
    let commit = bare.commit(branch, &[(path, content.as_deref())], input["message"].as_str()?)?;
    let file = bare.entries(&[&commit, path])?.first().map(|entry| describe(visit, branch, entry));
    let body = json!({ "content": file, "commit": data::commit(visit, &commit)? });
    Some(json(if old.is_some() { 200 } else { 201 }, &body))
}

fn describe(visit: &Visit, revision: &str, Entry { kind, id, size, path, .. }: &Entry) -> Value {
    let is_in_lfs = size.is_some_and(|size| size < 200)
        && visit.bare().read(id).is_some_and(|it| it.starts_with(b"version https://git-lfs"));
    let host = if is_in_lfs { "media.githubusercontent.com/media" } else { "raw.githubusercontent.com" };
    let raw = format!("https://{host}/{}/{revision}/{path}", visit.full_name);
    json!({
        "type": if kind == "tree" { "dir" } else { "file" }, "name": path.rsplit('/').next(), "path": path,
        "sha": id, "size": size.unwrap_or(0), "url": visit.api_url(&format!("contents/{path}?ref={revision}")),
        "html_url": visit.web_url(&format!("blob/{revision}/{path}")),
        "download_url": size.map(|_| format!("{raw}?token={}", downloads::signature())),
    })
}
