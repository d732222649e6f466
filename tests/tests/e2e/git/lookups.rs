//! What the sandbox asks GitHub about a fetch or a push, and what it says when that fails.

use sandbox_tests::{Script, World};

use super::{CODER, Checkout, URL, WORKFLOW, colleague};

const PUSH: &str = "git push origin HEAD:refs/heads/agent/x";
const RAW: &str = "https://raw.githubusercontent.com/acme/app/main/README.md";

#[test]
fn a_backport_is_admitted_among_many_branches_with_no_comparison() {
    let world = World::new();
    colleague(
        &world,
        &format!(
            "git push -q origin $(seq -f HEAD:refs/heads/b%g 40)
             put {WORKFLOW} old; put a 1; put a 2; git push -q origin HEAD:release/long-lived"
        ),
    );
    let mut checkout = Checkout::of(world, CODER);
    checkout.world.forget_requests();
    checkout.run(&format!("git switch -q --detach origin/release/long-lived~; put b 1; {PUSH}")).succeeds();
    let calls = checkout.world.upstream_calls();
    assert!(calls.len() < 12 && !calls.iter().any(|call| call.contains("/compare/")), "{calls:#?}");
}

#[test]
fn one_server_error_does_not_refuse_a_push() {
    let mut checkout = Checkout::new(CODER);
    checkout.world.script(Script::on("POST /acme/app.git/git-upload-pack").status(500).times(1));
    checkout.run(&format!("put a 1; {PUSH}")).succeeds();
    checkout.world.script(Script::on("POST /acme/app.git/git-upload-pack").status(500));
    checkout
        .is_refused("fact-unavailable", "git push origin HEAD:refs/heads/agent/y")
        .complains("status 500");
}

#[test]
fn a_spent_quota_is_named_and_github_is_not_asked_again() {
    let world = World::new();
    let reset = (jiff::Timestamp::now().as_second() + 900).to_string();
    world.script(
        Script::on("GET /repos/acme/app")
            .status(403)
            .header("x-ratelimit-remaining", "0")
            .header("x-ratelimit-reset", &reset)
            .json(serde_json::json!({ "message": "API rate limit exceeded" })),
    );
    let mut agent = world.agent(CODER);
    for _ in 0..3 {
        let reply = agent.get(RAW).is_refused("fact-unavailable").says("API rate limit exceeded");
        assert!(!reply.body.contains("token is fine"), "{reply:#?}");
        assert_eq!(reply.header("x-ratelimit-reset"), Some(reset.as_str()));
        assert!((1..=901).contains(&reply.header("retry-after").unwrap().parse::<u32>().unwrap()));
    }
    agent.shell(&format!("git ls-remote {URL}")).fails().complains("Try again at");
    assert_eq!(world.upstream_calls(), ["GET /repos/acme/app"]);
}

#[test]
fn a_rejected_token_is_named() {
    let world = World::new();
    let run =
        world.inside(CODER).env("GITHUB_TOKEN", "expired-token").args(["git", "ls-remote", URL]).output();
    run.fails().complains("status 401 (Bad credentials)").complains("token is wrong or has expired");
    assert_eq!(world.upstream_calls(), ["GET /repos/acme/app"]);
}
