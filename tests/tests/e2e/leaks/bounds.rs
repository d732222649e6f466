//! `issues` and `max_writes`.

use super::*;
use crate::graphql::mutation;

#[test]
fn only_the_listed_issues_and_its_own_can_be_written_to() {
    let world = world_with("approval = 'skip'\nissues = [1]");
    let other = "/repos/acme/app/issues/2";
    let [own, foreign] = [PRIVATE_ISSUE, other].map(|issue| {
        world.github("POST", &format!("{issue}/comments"), json!({ "body": "Old" }))["id"].take()
    });
    let other_id = world.github("GET", other, Value::Null)["id"].take();
    let mut agent = world.agent("--issue acme/app#3 --issue acme/ops#2");
    for (method, path, body) in [
        ("POST", format!("{other}/comments"), json!({ "body": MARKER })),
        ("PATCH", other.into(), json!({ "state": "closed" })),
        ("POST", "/repositories/1001/issues/2/labels".into(), json!(["bug"])),
        ("PATCH", format!("/repos/acme/app/issues/comments/{foreign}"), json!({ "body": MARKER })),
        ("POST", "/repos/acme/app/pulls/2/reviews".into(), json!({ "body": MARKER })),
        ("POST", "/repos/acme/app/pulls".into(), json!({ "issue": 2, "head": "agent/a", "base": "main" })),
        ("POST", format!("{PRIVATE_ISSUE}/sub_issues"), json!({ "sub_issue_id": other_id })),
        ("POST", "/graphql".into(), mutation("closeIssue", json!({ "issueId": node_id(&world, other) }))),
        (
            "POST",
            "/graphql".into(),
            mutation(
                "addSubIssue",
                json!({ "issueId": node_id(&world, PRIVATE_ISSUE), "subIssueId": node_id(&world, other) }),
            ),
        ),
    ] {
        eprintln!("{method} {path}");
        agent.call(method, &path, body).is_refused("issue");
    }
    world.upstream_saw_no_write();

    agent.get(other).has_status(200);
    comment(&mut agent, "/repos/acme/app/issues/3", "Hi").has_status(201);
    agent
        .call("PATCH", &format!("/repos/acme/app/issues/comments/{own}"), json!({ "body": "New" }))
        .has_status(200);
    let opened =
        agent.call("POST", "/repos/acme/app/issues", json!({ "title": "New" })).json()["number"].take();
    comment(&mut agent, &format!("/repos/acme/app/issues/{opened}"), "Mine").has_status(201);
    agent.shell("gh issue comment -b Mine $(gh issue create -R acme/app -t New -b Text)").succeeds();
    agent.finish().complains("--issue 'acme/app#2'");
}

#[test]
fn a_deferred_run_and_its_apply_know_what_it_opened() {
    let world = world_with("approval = 'skip'\nissues = []");
    let mut agent = world.agent("--defer writes");
    comment(&mut agent, PRIVATE_ISSUE, MARKER).is_refused("issue");
    let opened =
        agent.call("POST", "/repos/acme/app/issues", json!({ "title": "New" })).json()["number"].take();
    comment(&mut agent, &format!("/repos/acme/app/issues/{opened}"), "Mine").has_status(201);
    agent.finish().succeeds();
    world.script(Script::on("POST /repos/acme/app/issues/76/comments").status(422).times(1));
    world.sandbox("apply writes --yes").output().fails();
    world.sandbox("apply writes --yes").output().succeeds().complains("applied 2 of 2");
}

#[test]
fn max_writes_holds_across_protocols_and_for_calls_at_once() {
    let world =
        world_with("approval = 'skip'\nmax_writes = { 'issues/create-comment' = 3, 'issues/close' = 0 }");
    let mut agent = world.agent("");
    agent.call("PATCH", PRIVATE_ISSUE, json!({ "title": "New", "state": "closed" })).is_refused("cap");
    let add = format!(
        "addComment(input: {{ subjectId: {}, body: \"Hi\" }}) {{ __typename }}",
        node_id(&world, PRIVATE_ISSUE)
    );
    let four = json!({ "query": format!("mutation {{ a: {add} b: {add} c: {add} d: {add} }}") });
    agent.call("POST", "/graphql", four).is_refused("cap").says("max_writes");
    world.upstream_saw_no_write();

    comment(&mut agent, "/repos/acme/app/issues/999", "A write that fails does not count").has_status(404);
    query(&mut agent, &format!("mutation {{ {add} }}"));
    world.forget_requests();
    let post = format!(r#"curl -s https://api.github.com{PRIVATE_ISSUE}/comments -d "{{\"body\":\"$n\"}}""#);
    agent.shell(&format!("for n in 1 2 3 4 5 6; do {post} & done; wait")).prints("max_writes");
    assert_eq!(world.upstream_writes().len(), 2);
    comment(&mut world.agent(""), PRIVATE_ISSUE, "The next run counts anew").has_status(201);
}
