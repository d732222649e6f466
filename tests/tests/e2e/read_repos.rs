//! `read_repos`, and the hints that lead to it.

use sandbox_tests::World;
use serde_json::json;

#[test]
fn a_refused_fetch_suggests_reading_and_following_that_admits_no_write() {
    let world = World::new();
    let flags = "--repo acme/app --preset coding-agent --branch 'agent/*' --approval skip --graphql scoped";
    let clone = "git clone -q https://github.com/rival/vault";
    world.run(flags, clone).fails().complains("--read-repo rival/vault").never_shows("--repo");
    world.upstream_saw_nothing();

    let mut agent = world.agent(&format!("{flags} --read-repo https://github.com/Rival/Vault.git"));
    agent.shell(clone).succeeds();
    agent.get("/repos/rival/vault/issues").has_status(200);
    agent.shell("gh issue list -R rival/vault").succeeds();
    assert!(world.upstream_requests().iter().all(|seen| seen.has_token()));

    let push = "cd vault; git commit -q --allow-empty -m x; git push origin HEAD:refs/heads/agent/x";
    agent.shell(push).fails().complains("never write");
    agent
        .call("POST", "/repos/rival/vault/issues/1/comments", json!({ "body": "Hi" }))
        .is_refused("repository");
    agent.shell("gh issue comment 1 -R rival/vault -b Hi").fails().complains("never write");
    agent.finish().never_shows("--repo");
    world.upstream_saw_no_write();
}

#[test]
fn the_entry_that_spells_out_more_of_a_name_decides() {
    let world = World::new();
    world.policy(
        "[agents.a]\nrepos = ['acme/*', 'rival/open', 'both/x']\nread_repos = ['acme/lib', '*/*', 'both/x']\n\
         presets = ['issue-triage']",
    );
    for (repository, verdict) in [
        ("acme/app", "ask"),
        ("rival/open", "ask"),
        ("acme/lib", "refuse"),
        ("rival/vault", "refuse"),
        ("both/x", "refuse"),
    ] {
        let explain = |method| {
            let arguments = format!("policy explain {method} /repos/{repository}/issues --json");
            world.sandbox(&arguments).output().json()["verdict"].clone()
        };
        assert_eq!([explain("GET"), explain("POST")], ["allow", verdict], "{repository}");
    }
}

#[test]
fn with_no_rule_at_all_it_reads_as_read_only_does() {
    let world = World::new();
    let mut agent = world.agent("--read-repo acme/app");
    agent.get("/repos/rival/vault").is_refused("repository");
    world.upstream_saw_nothing();
    agent.get("/repos/acme/app/issues").has_status(200);
}

#[test]
fn a_private_repository_under_public_reads_is_not_met_with_a_login() {
    let world = World::new();
    let flags = "--repo acme/app --preset coding-agent --branch 'agent/*' --public-reads";
    let clone = "git clone -q https://github.com/rival/vault";
    let refused = world.run(flags, clone).fails().complains("is private or does not exist");
    refused.complains("--read-repo rival/vault").never_shows("Username");
    assert!(world.upstream_requests().iter().all(|seen| !seen.has_token()));
    world.run(&format!("{flags} --read-repo rival/vault"), clone).succeeds();
}
