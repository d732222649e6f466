//! `ask`, `once` and `skip`, and approving for the rest of a run.

use super::*;

fn label(agent: &mut Agent) -> Reply {
    agent.call("POST", "/repos/acme/app/issues/42/labels", json!({ "labels": ["bug"] }))
}

#[test]
fn a_mode_holds_for_its_operation_and_repositories_and_the_rest_asks() {
    let world = world_with("approval = { 'issues/add-labels' = { mode = 'skip', repos = ['acme/app'] } }");
    let mut agent = world.agent("");
    label(&mut agent).has_status(200);
    comment(&mut agent, "Hello").is_refused("approval-pending");
    agent.call("POST", "/repos/acme/docs/issues/1/labels", json!(["bug"])).is_refused("approval-pending");
    agent.finish();
    assert_eq!(world.upstream_writes().len(), 1);
    assert_eq!(approvers(&world), ["policy"]);
}

#[test]
fn once_covers_one_operation_in_one_repository_for_one_run() {
    let world = world_with("approval = 'once'");
    let mut agent = world.agent("");
    comment(&mut agent, "One").is_refused("approval-pending");
    answer(&world, "approve");
    comment(&mut agent, "One").has_status(201);
    comment(&mut agent, "Two").has_status(201);
    label(&mut agent).is_refused("approval-pending");
    agent
        .call("POST", "/repos/acme/docs/issues/1/comments", json!({ "body": "No" }))
        .is_refused("approval-pending");
    comment(&mut world.agent(""), "One").is_refused("approval-pending");

    set_policy(&world, "approval = 'ask'");
    comment(&mut agent, "Three").is_refused("approval-pending");
    assert_eq!(sent_comments(&world), ["One", "Two"]);
}

#[test]
fn approving_for_the_run_releases_the_writes_that_wait_and_ends_with_the_run() {
    let world = world_with("approval_wait = '1m'");
    let mut agent = world.agent("");
    let post = format!(r#"curl -s https://api.github.com{COMMENTS} -d "{{\"body\":\"$n\"}}""#);
    agent.shell(&format!("for n in 1 2 3; do {post} > /dev/null 2>&1 & done"));
    eventually("three requests", || waiting(&world).len() == 3);
    let id = waiting(&world)[1]["id"].as_str().unwrap().to_owned();
    world.sandbox("approvals approve --for-run").arg(id).output().succeeds();
    eventually("three comments", || world.upstream_writes().len() == 3);
    comment(&mut agent, "4").has_status(201);
    assert_eq!(waiting(&world), [Value::Null; 0]);

    set_policy(&world, "");
    comment(&mut world.agent(""), "5").is_refused("approval-pending");
    assert_eq!(world.upstream_writes().len(), 4);
}

#[test]
fn no_approval_is_sought_for_what_a_guardrail_or_a_suspension_refuses() {
    let world = world_with("");
    let mut agent = world.agent("");
    let file = json!({ "message": "Edit", "branch": "main", "content": "" });
    agent.call("PUT", "/repos/acme/app/contents/a.txt", file).is_refused("branch");
    world.sandbox("agents suspend bot").output().succeeds();
    comment(&mut agent, "Hello").is_refused("suspended");
    assert_eq!(waiting(&world), [Value::Null; 0]);
    world.upstream_saw_no_write();
}

#[test]
fn under_a_gateway_each_agent_has_its_own_requests_and_grants() {
    let world = world_with(
        "approval = 'once'\n[agents.other]\nrepos = ['acme/*']\npresets = ['maintainer']\napproval = 'once'",
    );
    let _gateway = start_gateway(world.sandbox("serve"));
    let post = |agent, text| comment_at_gateway(&world, agent, text);
    post("bot", "One").prints("approval-pending");
    answer(&world, "approve");
    post("other", "One").prints("approval-pending");
    assert_eq!(only_request(&world)["agent"], "other");
    post("bot", "One").prints("201 Created");
    post("bot", "Two").prints("201 Created");
    post("other", "Two").prints("approval-pending");
    assert_eq!(sent_comments(&world), ["One", "Two"]);
}
