//! GraphQL, blocked and scoped.

mod commands;
mod mcp;
mod mutations;
mod oversight;
mod queries;

use sandbox_tests::{Agent, Reply, World};
use serde_json::{Value, json};

/// The flags for scoped GraphQL under a preset.
fn scoped(preset: &str) -> String {
    format!("--repo acme/app --preset {preset} --graphql scoped --branch agent/* --approval skip")
}

#[track_caller]
fn send(agent: &mut Agent, query: &str, variables: Value) -> Reply {
    agent.call("POST", "/graphql", json!({ "query": query, "variables": variables }))
}

/// The body for one mutation, with its input as a variable.
pub fn mutation(name: &str, input: Value) -> Value {
    let input_type = format!("{}{}Input", name[..1].to_uppercase(), &name[1..]);
    let query = format!("mutation($input: {input_type}!) {{ {name}(input: $input) {{ __typename }} }}");
    json!({ "query": query, "variables": { "input": input } })
}

#[track_caller]
fn mutate(agent: &mut Agent, name: &str, input: Value) -> Reply {
    agent.call("POST", "/graphql", mutation(name, input))
}

/// The `data` of a reply that has no errors.
#[track_caller]
fn data(reply: Reply) -> Value {
    let mut body = reply.has_status(200).json();
    assert!(body["errors"].is_null(), "{body:#}");
    body["data"].take()
}

/// Opens a pull request with one commit, as someone else would.
fn open_pull(world: &World, repository: &str, head: &str, base: &str) -> Value {
    let call = |method, path: &str, body| world.github(method, &format!("/repos/{repository}/{path}"), body);
    let main = call("GET", "git/ref/heads/main", Value::Null)["object"]["sha"].take();
    for branch in [head, base].into_iter().filter(|branch| *branch != "main") {
        call("POST", "git/refs", json!({ "ref": format!("refs/heads/{branch}"), "sha": main }));
    }
    call(
        "PUT",
        &format!("contents/{head}.txt"),
        json!({ "branch": head, "message": "Add", "content": "aGkK" }),
    );
    call("POST", "pulls", json!({ "title": "Fix the crash", "body": "Done", "head": head, "base": base }))
}

/// The first object of a kind in `acme/app` (0) or `rival/vault` (1).
fn first(world: &World, repository: usize, kind: &str) -> Value {
    world.model()["repositories"][repository]["collections"][kind][0].take()
}

#[test]
fn it_is_blocked_by_default_and_says_what_to_do() {
    let world = World::new();
    let mut agent = world.agent("--repo acme/app --preset maintainer");
    send(&mut agent, "{ viewer { login } }", Value::Null)
        .has_status(403)
        .is_refused("graphql")
        .says("gh api");
    let listing = agent.shell("gh issue list -R acme/app").fails();
    listing.complains("GraphQL: The sandbox refused").complains(r#"`graphql = "scoped"`"#);
    world.upstream_saw_nothing();
    agent.shell("gh api repos/acme/app/issues/42 --jq .title").succeeds().prints("Crash on start");
}
