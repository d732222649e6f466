//! Raw files, archives, assets, logs and artifacts.

use sandbox_tests::{Script, World};
use serde_json::Value;

use super::{CODER, URL};

const API: &str = "https://api.github.com/repos/acme/app";

#[test]
fn each_download_works_and_a_signed_url_never_gets_the_token() {
    let world = World::new();
    let mut agent = world.agent(CODER);
    for (fetch, expected) in [
        (format!("{API}/tarball/main | tar -tz"), "src/app.py"),
        (format!("{API}/zipball | grep -ao src/app.py"), "src/app.py"),
        (format!("{URL}/archive/refs/heads/main.tar.gz | tar -tz"), "src/app.py"),
        ("https://codeload.github.com/acme/app/tar.gz/main | tar -tz".into(), "src/app.py"),
        (format!("{URL}/raw/main/src/app.py"), "hello"),
        ("https://raw.githubusercontent.com/acme/app/refs/heads/main/src/app.py".into(), "hello"),
        (format!("{URL}/releases/download/v1/app.zip"), "Asset app.zip"),
        (format!("-H 'Accept: application/octet-stream' {API}/releases/assets/7"), "Asset 7"),
        (format!("{API}/actions/jobs/7/logs"), "Log of job 7"),
        (format!("{API}/actions/artifacts/7/zip | grep -ao README.md"), "README.md"),
    ] {
        agent.shell(&format!("curl -fsSL {fetch}")).succeeds().prints(expected);
    }
    let mut signed = world.upstream_requests();
    signed.retain(|seen| seen.path.contains("signed"));
    assert_eq!(signed.len(), 7);
    assert!(signed.iter().all(|seen| seen.header("authorization").is_none()), "{signed:#?}");
}

#[test]
fn a_signed_url_is_good_only_as_handed_out_and_in_its_own_run() {
    let world = World::new();
    let mut agent = world.agent(CODER);
    let reply = agent.get("/repos/acme/app/actions/jobs/7/logs").has_status(302);
    let url = reply.header("location").unwrap();
    world.forget_requests();
    agent.get(&format!("{url}&leak=1")).is_refused("host");
    agent.get(&url.replace("/stored/", "/other/")).is_refused("host");
    agent.call("PUT", url, Value::from("leak")).is_refused("host");
    assert_ne!(world.agent(CODER).get(url).status, 200);
    world.upstream_saw_nothing();
    agent.raw("GET", url, &[("x-ms-copy-source", "leak")], None).has_status(200);
    assert_eq!(world.upstream_requests()[0].header("x-ms-copy-source"), None);
}

#[test]
fn another_redirect_opens_no_host() {
    let world = World::new();
    world.add_public_host("cdn.example.com");
    world.script(
        Script::on("GET /repos/acme/app/issues/1")
            .status(302)
            .header("location", "https://cdn.example.com/a"),
    );
    world.run(CODER, &format!("curl -fsSL {API}/issues/1")).fails();
    assert_eq!(world.upstream_calls(), ["GET /repos/acme/app/issues/1"]);
}

#[test]
fn the_web_hosts_serve_no_other_repository_and_no_page() {
    let world = World::new();
    let mut agent = world.agent(CODER);
    for (reason, url) in [
        ("repository", "raw.githubusercontent.com/rival/vault/main/README.md"),
        ("repository", "codeload.github.com/rival/vault/zip/main"),
        ("repository", "github.com/rival/vault/archive/main.zip"),
        ("repository", "github.com/rival/vault/releases/download/v1/a"),
        ("malformed", "raw.githubusercontent.com/acme/app/../../rival/vault/main/README.md"),
        ("foreign-credential", "raw.githubusercontent.com/acme/app/main/README.md?token=stolen"),
        ("no-rule", "github.com/acme/app/settings"),
        ("no-rule", "github.com/acme/app/info/refs"),
    ] {
        agent.get(&format!("https://{url}")).is_refused(reason);
    }
    world.upstream_saw_nothing();
}

#[test]
fn a_branch_with_slashes_does_not_hide_a_denied_path() {
    let world = World::new();
    world.policy("[agents.a]\nrepos = ['acme/app']\npresets = ['read-only']\ndeny = ['GET /repos/acme/app/contents/src/**']");
    let raw = |path: &str| format!("https://raw.githubusercontent.com/acme/app/{path}");
    let (mut agent, main) = (world.agent(""), crate::guardrails::tip(&world, "main"));
    let main = main.as_str().unwrap();
    for revision in ["main", "agent/x", "refs/pull/1/head", main] {
        agent.get(&raw(&format!("{revision}/src/app.py"))).is_refused("denied");
    }
    world.upstream_saw_nothing();
    agent.get(&raw(&format!("{main}/README.md"))).has_status(200);
}
