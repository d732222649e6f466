//! `sandbox agents`, on this host's store and on Valkey.

use std::net::TcpStream;

use sandbox_tests::{Process, World, eventually};
use serde_json::{Value, json};

const AGENT: &str = "[agents.bot]\nrepos = ['acme/app']\npresets = ['issue-triage']\ncalls_per_hour = 50\n";

fn listed(world: &World) -> Vec<Value> {
    world.sandbox("agents list --json").output().succeeds().json_lines()
}

/// A server on port 6379, with TLS and the password `open-sesame`.
fn start_valkey(world: &World) -> Process {
    let certificate = world.certificate("state.example.com");
    let settings = "--port 0 --tls-port 6379 --tls-auth-clients no --requirepass open-sesame \
                    --appendonly yes --appendfsync always";
    let server = world.outside("valkey-server").args(settings.split_whitespace());
    let server =
        server.arg("--tls-cert-file").arg(&certificate).arg("--tls-key-file").arg(&certificate).spawn();
    server.wait_for("Ready to accept connections");
    server
}

fn world_on_valkey() -> World {
    let world = World::new();
    world.add_host("state.example.com");
    let password = world.write(world.path("secrets/valkey"), "open-sesame\n");
    let state = format!("[state]\nurl = 'rediss://state.example.com'\npassword = {{ file = {password:?} }}");
    world.policy(&format!("{AGENT}{state}"));
    world
}

#[test]
fn a_suspension_stops_a_running_agent_and_the_list_shows_it() {
    let world = World::new();
    world.policy(AGENT);
    let mut agent = world.agent("");
    agent.get("/repos/acme/app").has_status(200);
    world.sandbox("agents suspend bot").output().succeeds().never_shows("warning");
    agent.get("/repos/acme/app").is_refused("suspended");
    assert_eq!(world.upstream_calls().len(), 1);
    let row = json!({ "agent": "bot", "state": "suspended", "calls_in_last_hour": 1, "calls_per_hour": 50, "credentials": 0 });
    assert_eq!(listed(&world), [row]);
    world.sandbox("agents list").output().prints("1 of 50");

    world.sandbox("agents resume bot").output().succeeds();
    agent.get("/repos/acme/app").has_status(200);
    world.sandbox("agents suspend bott").output().fails().complains("did you mean `bot`");
}

#[test]
fn a_credential_is_printed_once_and_only_its_hash_is_kept() {
    let world = World::new();
    world.policy(AGENT);
    let credential = world.sandbox("agents issue bot").output().succeeds().stdout;
    assert!(credential.starts_with("sbx_") && credential.lines().count() == 1, "{credential}");
    world.outside("grep").args(["-r", credential.trim()]).arg(world.state()).output().exits(1);
    world.sandbox("agents issue bot --expires 1s").output().succeeds();
    eventually("the second one expire", || listed(&world)[0]["credentials"] == 1);

    world.sandbox("agents revoke bot").output().succeeds().complains("2 credentials");
    assert_eq!(listed(&world)[0]["credentials"], 0);
    world.sandbox("agents revoke bot").output().fails().complains("no credential");
}

#[test]
fn a_run_on_valkey_over_tls_refuses_while_it_is_down_and_resumes_by_itself() {
    let world = world_on_valkey();
    world.run("", "true").exits(125).complains("cannot use Valkey at state.example.com:6379");
    let server = start_valkey(&world);
    let mut agent = world.agent("");
    agent.get("/repos/acme/app").has_status(200);

    drop(server);
    eventually("Valkey end", || world.in_network(|| TcpStream::connect("127.0.0.1:6379").is_err()));
    agent.get("/repos/acme/app").is_refused("state-unavailable");
    assert_eq!(world.upstream_calls().len(), 1);

    let _server = start_valkey(&world);
    agent.get("/repos/acme/app").has_status(200);
    assert_eq!(listed(&world)[0]["calls_in_last_hour"], 2);
    let distrustful = world.sandbox("agents list").without_env("SSL_CERT_FILE").output();
    distrustful.fails().complains("certificate").never_shows("open-sesame");
}

#[test]
fn an_answer_from_another_host_counts_only_if_its_key_is_an_approver() {
    let world = world_on_valkey();
    let _server = start_valkey(&world);
    let laptop = |arguments: &str| {
        world.sandbox(arguments).env("XDG_STATE_HOME", world.home().join("laptop")).output()
    };
    let comment =
        || world.agent("").call("POST", "/repos/acme/app/issues/1/comments", json!({ "body": "Hi" }));
    comment().is_refused("approval-pending");
    laptop("approvals list").complains("a key that this host does not trust");

    let keys = [laptop("keys public"), world.sandbox("keys public").output()]
        .map(|key| key.stdout.trim().to_owned());
    let policy = world.read(world.home().join(".config/sandbox/policy.toml"));
    world.policy(&format!("{policy}\n[approvals]\ntrusted_keys = {keys:?}\napprovers = [{:?}]", keys[0]));
    let id = laptop("approvals list --json").json()["id"].as_str().unwrap().to_owned();
    laptop(&format!("approvals approve {id}")).succeeds();
    comment().has_status(201);
}
