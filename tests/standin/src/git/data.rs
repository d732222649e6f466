//! The git data calls: blobs, trees, commits, tags and refs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Visit;
use crate::message::{Response, error, json, respond};

pub(super) fn handle(visit: &Visit, method: &str, rest: &[&str]) -> Option<Response> {
    let ["git", rest @ ..] = rest else { return None };
    let (bare, input) = (visit.bare(), visit.request.json());
    let read = |body: Option<Value>| body.map_or_else(|| error(404, "Not Found"), |body| json(200, &body));
    let written = |status, body: Option<Value>| {
        body.map_or_else(|| error(422, "Invalid request"), |it| json(status, &it))
    };
    let full = |name: &[&str]| format!("refs/{}", name.join("/"));
    Some(match (method, rest) {
        ("GET", ["blobs", id]) if visit.wants("raw") => respond(200, "application/vnd.github.raw", bare.read(id)?),
        ("GET", ["blobs", id]) => read(bare.read(id).map(|content| {
            json!({ "sha": id, "size": content.len(), "encoding": "base64", "content": BASE64_STANDARD.encode(content) })
        })),
        ("GET", ["trees", name @ ..]) => read(tree(visit, &name.join("/"))),
        ("GET", ["commits", id]) => read(commit(visit, id).filter(|commit| commit["sha"] == *id)),
        ("GET", ["tags", id]) => read(tag(visit, id)),
        ("GET", ["ref", name @ ..]) => read(reference(visit, &full(name))),
        ("GET", ["refs", name @ ..]) => read(reference(visit, &full(name)).or_else(|| Some(matching(visit, &full(name))))),
        ("GET", ["matching-refs", name @ ..]) => json(200, &matching(visit, &full(name))),
        ("POST", ["blobs"]) => written(201, create_blob(visit, &input)),
        ("POST", ["trees"]) => written(201, create_tree(visit, &input)),
        ("POST", ["commits"]) => written(201, create_commit(visit, &input)),
        ("POST", ["tags"]) => written(201, create_tag(visit, &input)),
        ("POST", ["refs"]) => written(201, point(visit, input["ref"].as_str()?, &input, "")),
        ("PATCH", ["refs", name @ ..]) => written(200, update_ref(visit, &full(name), &input)),
        ("DELETE", ["refs", name @ ..]) => {
            reference(visit, &full(name)).and_then(|_| bare.text(&["update-ref", "-d", &full(name)]))?;
            respond(204, "text/plain", "")
        }
        _ => return None,
    })
}

pub(super) fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.replace(['\r', '\n'], "")).ok()
}

pub(super) fn commit(visit: &Visit, revision: &str) -> Option<Value> {
    let format = "--format=%H%n%T%n%P%n%an%n%ae%n%aI%n%B";
    let shown = visit.bare().text(&["log", "-1", format, &format!("{revision}^{{commit}}"), "--"])?;
    let mut lines = shown.splitn(7, '\n');
    let [id, tree, parents, name, email, date, message] =
        std::array::from_fn(|_| lines.next().unwrap_or_default());
    let person = json!({ "name": name, "email": email, "date": date });
    Some(json!({
        "sha": id, "node_id": format!("C_{}_{id}", visit.id), "tree": { "sha": tree }, "message": message,
        "parents": parents.split_whitespace().map(|id| json!({ "sha": id })).collect::<Vec<_>>(),
        "author": person, "committer": person,
        "url": visit.api_url(&format!("git/commits/{id}")), "html_url": visit.web_url(&format!("commit/{id}")),
    }))
}

fn tree(visit: &Visit, name: &str) -> Option<Value> {
    let bare = visit.bare();
    let id = bare.text(&["rev-parse", "--verify", &format!("{name}^{{tree}}")])?;
    let depth: &[&str] = if visit.request.query("recursive").is_some() { &["-r", "-t"] } else { &[] };
    let entries = bare.entries(&[depth, &[&id]].concat())?.into_iter().map(|entry| {
        json!({ "path": entry.path, "mode": entry.mode, "type": entry.kind, "sha": entry.id, "size": entry.size })
    });
    let url = visit.api_url(&format!("git/trees/{id}"));
    Some(json!({ "sha": id, "url": url, "tree": entries.collect::<Vec<_>>(), "truncated": false }))
}

fn tag(visit: &Visit, id: &str) -> Option<Value> {
    let text = visit.bare().text(&["cat-file", "tag", id])?;
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
    Some(
        json!({ "sha": id, "tag": field("tag "), "object": { "sha": field("object "), "type": field("type ") } }),
    )
}

fn matching(visit: &Visit, prefix: &str) -> Value {
    let describe = |[name, kind, id]: [String; 3]| {
        json!({
            "ref": name, "node_id": format!("REF_{}_{name}", visit.id), "url": visit.api_url(&format!("git/{name}")),
            "object": { "type": kind, "sha": id },
        })
    };
    visit.bare().refs(prefix).into_iter().map(describe).collect()
}

fn reference(visit: &Visit, name: &str) -> Option<Value> {
    matching(visit, name).as_array()?.iter().find(|found| found["ref"] == name).cloned()
}

fn create_blob(visit: &Visit, input: &Value) -> Option<Value> {
    let text = input["content"].as_str()?;
    let content = if input["encoding"] == "base64" { decode(text)? } else { text.into() };
    Some(json!({ "sha": visit.bare().store(&content)? }))
}

fn create_tree(visit: &Visit, input: &Value) -> Option<Value> {
    let bare = visit.bare();
    let edit = |entry: &Value| {
        let inline = entry["content"].as_str().and_then(|text| bare.store(text.as_bytes()));
        let id = inline.or_else(|| entry["sha"].as_str().map(String::from));
        let mode = entry["mode"].as_str().unwrap_or("100644").to_owned();
        Some((entry["path"].as_str()?.to_owned(), id.map(|id| (mode, id))))
    };
    let edits = input["tree"].as_array()?.iter().map(edit).collect::<Option<Vec<_>>>()?;
    tree(visit, &bare.edit_tree(input["base_tree"].as_str(), &edits)?)
}

fn create_commit(visit: &Visit, input: &Value) -> Option<Value> {
    let parents: Vec<_> =
        input["parents"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    commit(visit, &visit.bare().commit_tree(input["tree"].as_str()?, &parents, input["message"].as_str()?)?)
}

fn create_tag(visit: &Visit, input: &Value) -> Option<Value> {
    let [object, kind, name, message] = ["object", "type", "tag", "message"].map(|key| input[key].as_str());
    let tagger = "Operator <operator@example.com> 1767603600 +0000";
    let text =
        format!("object {}\ntype {}\ntag {}\ntagger {tagger}\n\n{}\n", object?, kind?, name?, message?);
    tag(visit, &visit.bare().pipe_text(&["mktag"], text.as_bytes())?)
}

fn update_ref(visit: &Visit, name: &str, input: &Value) -> Option<Value> {
    let old = reference(visit, name)?;
    let old = old["object"]["sha"].as_str()?;
    (input["force"] == true || visit.bare().reaches(input["sha"].as_str()?, old))
        .then(|| point(visit, name, input, old))?
}

/// An empty `old` means that the ref must not exist.
fn point(visit: &Visit, name: &str, input: &Value, old: &str) -> Option<Value> {
    visit.bare().text(&["update-ref", name, input["sha"].as_str()?, old])?;
    reference(visit, name)
}
