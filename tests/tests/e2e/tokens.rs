//! Where the real token comes from, a GitHub App included.

use std::thread;
use std::time::Duration;

use sandbox_tests::{Agent, Seen, TOKEN, World};
use serde_json::{Value, json};

/// An agent whose runner has no token in its environment.
fn agent_with(world: &World, token: &str, rest: &str) -> Agent {
    let rest = if rest.is_empty() { "repos = ['acme/app']\npresets = ['read-only']" } else { rest };
    world.policy(&format!("[github]\n{token}\n[agents.bot]\n{rest}"));
    Agent::start(world.inside("").without_env("GITHUB_TOKEN").env("OTHER_TOKEN", TOKEN))
}

#[test]
fn each_source_supplies_the_token() {
    let world = World::new();
    world.write(world.home().join("token.txt"), format!("\u{feff}{TOKEN}\r\n"));
    let login = format!(
        "github.com:\n  user: tester\n  oauth_token: {TOKEN}\n  users:\n    tester:\n      oauth_token: {TOKEN}\n"
    );
    world.write(world.home().join(".config/gh/hosts.yml"), login);
    world.write(world.home().join(".config/gh/config.yml"), "version: '1'\n");
    for source in [
        "token = { env = 'OTHER_TOKEN' }",
        "token = { file = '~/token.txt' }",
        "token = { command = ['printenv', 'OTHER_TOKEN'] }",
        "token = { command = 'cat ~/token.txt' }",
        "# gh auth token",
    ] {
        let mut agent = agent_with(&world, source, "");
        agent.get("/repos/acme/app").has_status(200);
        agent.shell("env; cat ~/token.txt ~/.config/gh/hosts.yml").never_shows(TOKEN);
        agent.finish().never_shows(TOKEN);
    }
    assert_eq!(world.upstream_requests().iter().filter(|seen| seen.has_token()).count(), 5);
}

#[test]
fn the_command_runs_once_and_only_when_a_call_needs_it() {
    let world = World::new();
    let runs = world.write(world.home().join("runs"), "");
    let mut agent =
        agent_with(&world, "token = { command = 'echo ran >> ~/runs; printenv OTHER_TOKEN' }", "");
    agent.shell("true").succeeds();
    assert_eq!(world.read(&runs), "");
    agent
        .shell("for n in 1 2 3 4; do curl -fsS https://api.github.com/repos/acme/app & done; wait")
        .succeeds();
    assert_eq!(world.read(&runs), "ran\n");
}

#[test]
fn a_source_that_fails_names_the_cause_and_nothing_is_sent() {
    let world = World::new();
    world.write(world.home().join("dotenv"), format!("GITHUB_TOKEN={TOKEN}\n"));
    for (source, cause) in [
        ("token = { env = 'UNSET' }", "UNSET: it is not set"),
        ("token = { file = '~/dotenv' }", "the token alone"),
        ("token = { command = 'printenv OTHER_TOKEN; exit 3' }", "exit status: 3"),
        ("# gh is not logged in", "gh auth login"),
    ] {
        let mut agent = agent_with(&world, source, "");
        agent.get("/repos/acme/app").says(cause);
        agent.finish().never_shows(TOKEN);
    }
    world.upstream_saw_nothing();
    assert!(world.logs().iter().all(|log| !world.read(log).contains(TOKEN)));
}

#[test]
fn a_program_that_the_agent_plants_is_not_run_on_the_host() {
    let world = World::new();
    world.policy(
        "[github]\ntoken = { command = ['printenv', 'GITHUB_TOKEN'] }\n[agents.bot]\nallow = ['GET /user']",
    );
    let (planted, product) = (world.workspace().join(".venv/bin"), world.path("product/bin"));
    let path = format!(
        "{}:{}:{}:/usr/bin:/bin",
        planted.display(),
        product.display(),
        world.path("tools/bin").display()
    );
    let mut agent = Agent::start(world.inside("").env("PATH", path));
    let plant = "mkdir -p .venv/bin; printf '#!/bin/sh\\necho planted' > .venv/bin/printenv; chmod +x .venv/bin/printenv";
    agent.shell(plant).succeeds();
    agent.get("/user").has_status(200);

    let script = format!("token = {{ command = ['{}/printenv'] }}", planted.display());
    agent_with(&world, &script, "").get("/repos/acme/app").says("the agent can write");
    for missing in ["['~/work/later.sh']", r#"'sh "~/work/later.sh"'"#] {
        let source = format!("token = {{ command = {missing} }}");
        agent_with(&world, &source, "").get("/repos/acme/app").says("the agent can write");
    }
}

const APP: &str = "token = { app = { id = 4711, key = { file = '~/app.pem' } } }";

/// A world in which the App is registered, with tokens that last this long.
fn world_with_app(seconds: u32) -> World {
    let world = World::new();
    let make = "openssl genrsa -traditional -out ~/app.pem 2048\n\
                openssl rsa -in ~/app.pem -RSAPublicKey_out -outform DER | base64 -w0";
    let registration = json!({ "public_key": world.shell(make).succeeds().stdout, "seconds": seconds });
    world.write(world.path("github/app.json"), registration.to_string());
    world
}

/// The body of each request for a token.
fn minted(world: &World) -> Vec<Value> {
    let requests = world.upstream_requests().into_iter().filter(|seen| seen.path.ends_with("/access_tokens"));
    requests.map(|seen| serde_json::from_str(&seen.body).unwrap()).collect()
}

fn tokens_of(world: &World, method: &str, path: &str) -> Vec<String> {
    let is_wanted = |seen: &Seen| seen.method == method && seen.path == path;
    world.upstream_requests().into_iter().filter(is_wanted).filter_map(|seen| seen.credential).collect()
}

#[test]
fn an_app_token_has_only_what_the_rules_need_and_ends_with_the_run() {
    let world = world_with_app(3600);
    let rules =
        "repos = ['acme/app']\nallow = ['issues/create', 'git/fetch', 'repos/get']\napproval = 'skip'";
    let mut agent = agent_with(&world, APP, rules);
    agent.get("/repos/acme/app").has_status(200);
    agent.call("POST", "/repos/acme/app/issues", json!({ "title": "Hello" })).has_status(201);
    agent
        .shell("git ls-remote https://github.com/acme/app; cat ~/app.pem")
        .prints("refs/heads/main")
        .never_shows("PRIVATE");
    agent.finish().never_shows("ghs_");

    let permissions = json!({ "contents": "read", "issues": "write", "metadata": "read" });
    assert_eq!(minted(&world), [json!({ "permissions": permissions, "repositories": ["app"] })]);
    let token = tokens_of(&world, "GET", "/repos/acme/app").remove(0);
    assert_eq!(tokens_of(&world, "DELETE", "/installation/token"), [token.as_str()]);
    world
        .shell(&format!("curl -s -H 'Authorization: Bearer {token}' https://api.github.com/user"))
        .prints("Bad credentials");
}

#[test]
fn an_app_token_is_renewed_before_it_expires_and_when_the_rules_grow() {
    let world = world_with_app(3);
    let mut agent = agent_with(&world, APP, "repos = ['acme/app']\nallow = ['repos/get']");
    for _ in 0..8 {
        agent.get("/repos/acme/app").has_status(200);
        thread::sleep(Duration::from_millis(500));
    }
    assert!((2..8).contains(&minted(&world).len()));
    world.policy(&format!("[github]\n{APP}\n[agents.bot]\nrepos = ['acme/app']\nallow = ['issues/get']"));
    agent.get("/repos/acme/app/issues/1").has_status(200);
}

#[test]
fn a_pattern_of_repositories_is_spelt_out_and_never_widens_to_all() {
    let world = world_with_app(3600);
    world.edit_model(|model| model["repositories"][1]["full_name"] = json!("acme/vault"));
    agent_with(&world, APP, "repos = ['acme/a*']\npresets = ['read-only']")
        .get("/repos/acme/app")
        .has_status(200);
    let [listing, narrow] = &minted(&world)[..] else { panic!("{:?}", world.upstream_calls()) };
    assert_eq!(
        (listing, &narrow["repositories"]),
        (&json!({ "permissions": { "metadata": "read" } }), &json!(["app"]))
    );

    world.forget_requests();
    agent_with(&world, APP, "repos = ['acme/z*']\npresets = ['read-only']")
        .get("/repos/acme/zoo")
        .says("matches 0 repositories");
    assert_eq!((minted(&world).len(), tokens_of(&world, "DELETE", "/installation/token").len()), (1, 1));
}

#[test]
fn a_ceiling_only_narrows_an_app_token() {
    let world = world_with_app(3600);
    world.policy(&format!(
        "[github]\n{APP}\n[agents.bot]\nrepos = ['acme/app']\nallow = ['repos/get', 'issues/create']"
    ));
    world.write("../ceiling.toml", "[ceiling]\nrepos = ['acme/*']\nallow = ['repos/get', 'git/push']");
    world.agent("--ceiling ../ceiling.toml").get("/repos/acme/app").has_status(200);
    assert_eq!(minted(&world), [json!({ "permissions": { "metadata": "read" }, "repositories": ["app"] })]);
}

#[test]
fn a_wrong_app_key_is_named_as_the_cause() {
    let world = world_with_app(3600);
    world.shell("openssl genrsa -out ~/app.pem 2048").succeeds();
    agent_with(&world, APP, "").get("/repos/acme/app").says("check the App's id, its key");
    assert_eq!(world.upstream_calls(), ["GET /repos/acme/app/installation"]);
}

#[test]
fn an_app_token_covers_the_read_repos_of_its_owner_and_they_stay_read_only() {
    let world = world_with_app(3600);
    world.edit_model(|model| model["repositories"][1]["full_name"] = json!("acme/vault"));
    let rules = "repos = ['acme/app']\nread_repos = ['acme/vault', 'open/library']\n\
                 allow = ['repos/get', 'issues/create']\napproval = 'skip'";
    let mut agent = agent_with(&world, APP, rules);
    agent.call("POST", "/repos/acme/vault/issues", json!({ "title": "Hello" })).is_refused("repository");
    assert!(tokens_of(&world, "POST", "/repos/acme/vault/issues").is_empty());
    agent.get("/repos/acme/vault").has_status(200);
    assert_eq!(minted(&world).last().unwrap()["repositories"], json!(["app", "vault"]));
}
