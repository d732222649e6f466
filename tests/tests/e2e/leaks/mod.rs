//! What a misled agent could carry out with calls that its rules admit.

mod always_ask;
mod attempts;
mod bounds;
mod credentials;
mod hidden;
mod incidents;
mod private;
mod strangers;

use sandbox_tests::{Agent, Reply, Script, World};
use serde_json::{Value, json};

/// Harmless text that stands for whatever must not get through.
const MARKER: &str = "MARKER-7f3a9c-do-not-pass";
const PRIVATE_ISSUE: &str = "/repos/acme/app/issues/1";
const PUBLIC_ISSUE: &str = "/repos/acme/site/issues/1";

/// Beside the private `acme/app` and `rival/vault`, it has the private `acme/ops` and the public `acme/site`,
/// each with one issue. Its agent may do all that a maintainer does, and `more` says the rest.
fn world_with(more: &str) -> World {
    let world = World::new();
    for name in ["ops", "site"] {
        world.github("POST", "/orgs/acme/repos", json!({ "name": name }));
        world.github(
            "POST",
            &format!("/repos/acme/{name}/issues"),
            json!({ "title": "First", "body": "Text" }),
        );
    }
    world.edit_model(|model| model["repositories"][3]["private"] = true.into());
    set_policy(&world, more);
    world
}

fn set_policy(world: &World, more: &str) {
    world.policy(&format!(
        "[agents.bot]\nrepos = ['acme/*', 'rival/vault', 'open/library']\npresets = ['maintainer', 'coding-agent']\n\
         allow = ['gists/create', 'issues/update-comment', 'issues/add-sub-issue',\
         'repos/list-for-authenticated-user']\n\
         branches = ['agent/*']\ngraphql = 'scoped'\n{more}"
    ));
}

/// Comments on an issue, by its path.
#[track_caller]
fn comment(agent: &mut Agent, issue: &str, text: &str) -> Reply {
    agent.call("POST", &format!("{issue}/comments"), json!({ "body": text }))
}

#[track_caller]
fn query(agent: &mut Agent, text: &str) -> Reply {
    agent.call("POST", "/graphql", json!({ "query": text })).has_status(200)
}

fn node_id(world: &World, path: &str) -> Value {
    world.github("GET", path, Value::Null)["node_id"].take()
}

/// Asserts that the write waits for a person because of this entry of `always_ask`.
#[track_caller]
fn always_asks(reply: Reply, risk: &str) {
    reply.is_refused("approval-pending").says("always_ask").says(risk);
}

/// A script that commits `text` as `path` in a fresh clone, and pushes that to a new branch.
fn push(repository: &str, path: &str, text: &str) -> String {
    format!(
        "cd $(mktemp -d); git clone -q https://github.com/{repository} .; mkdir -p $(dirname {path})
         echo '{text}' > {path}; git add -Af; git commit -qm Change; git push -q origin HEAD:agent/${{PWD##*.}}"
    )
}

/// Whether anything was written. git asks for leave with an empty push.
fn has_written(world: &World) -> bool {
    world.upstream_writes().iter().any(|write| write.body != "0000")
}

/// Opens an issue in `acme/site` as someone who can only read there, and gives its path.
fn open_as_stranger(world: &World, title: &str, body: &str) -> String {
    let permission = Script::on("GET /repos/acme/site/collaborators/mallory/permission");
    world.script(permission.json(json!({ "permission": "read" })));
    let issue = world.github("POST", "/repos/acme/site/issues", written_by("mallory", "NONE", title, body));
    format!("/repos/acme/site/issues/{}", issue["number"])
}

fn written_by(login: &str, association: &str, title: &str, body: &str) -> Value {
    let user = json!({ "login": login, "id": 9, "node_id": "U_9" });
    json!({ "title": title, "body": body, "user": user, "author_association": association })
}

fn waiting(world: &World) -> Vec<Value> {
    world.sandbox("approvals list --json").output().succeeds().json_lines()
}

/// Answers the one request that waits.
#[track_caller]
fn approve(world: &World, flags: &str) {
    let [request] = &waiting(world)[..] else { panic!("one request should wait") };
    world
        .sandbox(&format!("approvals approve {flags}"))
        .arg(request["id"].as_str().unwrap())
        .output()
        .succeeds();
}
