//! No query leaves the agent's repositories or its rules.

use sandbox_tests::World;
use serde_json::{Value, json};

use super::{data, first, mutate, open_pull, scoped, send};

fn in_app(selection: &str) -> String {
    format!(r#"{{ repository(owner: "acme", name: "app") {{ {selection} }} }}"#)
}

#[test]
fn one_refused_part_stops_the_whole_document() {
    let world = World::new();
    let mut agent = world.agent(&scoped("issue-triage"));
    for (reason, query) in [
        (
            "repository",
            r#"{ viewer { login } app: repository(owner: "rival", name: "vault") { id } }"#.into(),
        ),
        (
            "repository",
            r#"query($o: String = "RIVAL") { repository(owner: $o, name: "v\u0061ult") { id } }"#.into(),
        ),
        (
            "repository",
            r#"{ search(type: ISSUE, query: "repo:acme/app OR repo:rival/vault") { issueCount } }"#.into(),
        ),
        ("no-rule", in_app("issue(number: 1) { title } discussions(first: 1) { totalCount }")),
        ("graphql", in_app("owner { repositories(first: 9) { nodes { name } } }")),
        (
            "graphql",
            in_app("issue(number: 1) { author { ... on User { issues(first: 9) { totalCount } } } }"),
        ),
        ("graphql", in_app("issue(number: 1) { timelineItems(first: 9) { totalCount } }")),
        ("graphql", in_app("forks(first: 9) { totalCount }")),
        ("graphql", in_app(r#"parent { object(expression: "main:README.md") { id } }"#)),
        ("graphql", r#"{ resource(url: "https://github.com/rival/vault") { url } }"#.into()),
    ] {
        send(&mut agent, &query, Value::Null).has_status(403).is_refused(reason);
    }
    let viewer = json!({ "query": "{ viewer { login } }" });
    agent.call("POST", "/graphql", json!([viewer])).is_refused("malformed");
    agent.call("POST", "/graphql?query=x", viewer.clone()).is_refused("graphql");
    agent.call("POST", "/GraphQL/", viewer).is_refused("graphql");
    world.upstream_saw_nothing();
}

#[test]
fn an_id_is_looked_up_and_never_trusted() {
    let world = World::new();
    let mut agent = world.agent(&scoped("read-only"));
    let (own, other) =
        (first(&world, 0, "issues")["node_id"].take(), first(&world, 1, "issues")["node_id"].take());
    let query = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Issue { title } } }";
    assert_eq!(data(send(&mut agent, query, json!({ "ids": own })))["nodes"][0]["title"], "Issue 1");
    world.forget_requests();
    for ids in [json!([own, other]), json!("I_404"), json!("R_2001")] {
        let refusal = send(&mut agent, query, json!({ "ids": ids })).is_refused("repository");
        assert!(!refusal.body.contains("rival"));
    }
    assert!(world.upstream_requests().iter().all(|seen| seen.body.contains("SandboxNodes")));
}

#[test]
fn an_edge_gives_names_but_no_text_from_another_repository() {
    let world = World::new();
    open_pull(&world, "acme/app", "feature", "main");
    let secret = first(&world, 1, "issues")["id"].take();
    world.edit_model(|model| {
        let app = &mut model["repositories"][0]["collections"];
        app["issues"][0]["sub_issue_ids"] = json!([app["issues"][41]["id"], secret]);
        app["parent"] = json!([{ "id": 2001 }]);
        app["pulls"][0]["head"]["repo"] = json!({ "full_name": "rival/vault" });
    });
    let mut agent = world.agent(&scoped("read-only"));
    let query = in_app(
        "parent { name description }
        pullRequest(number: 76) { headRepository { ...on Node { ...on Repository { name: description } } } }
        issue(number: 1) { subIssues(first: 9) { edges { node { number title repository { description } } } } }",
    );
    let expected = json!({
        "parent": { "name": "vault", "description": null },
        "pullRequest": { "headRepository": { "name": null } },
        "issue": { "subIssues": { "edges": [
            { "node": { "number": 42, "title": "Crash on start", "repository": { "description": "All about app" } } },
            { "node": { "number": 1, "title": "", "repository": { "description": null } } },
        ] } },
    });
    assert_eq!(data(send(&mut agent, &query, Value::Null))["repository"], expected);
    agent
        .shell("gh issue view 1 -R acme/app --json subIssues")
        .succeeds()
        .prints("Crash")
        .never_shows("CONFIDENTIAL");
}

#[test]
fn a_search_is_confined_before_it_is_sent() {
    let world = World::new();
    let query = r#"{ search(type: ISSUE, query: "CONFIDENTIAL", first: 9) { issueCount nodes { ...on Issue { title } } } }"#;
    let found = data(send(&mut world.agent(&scoped("read-only")), query, Value::Null));
    assert_eq!(found["search"], json!({ "issueCount": 0, "nodes": [] }));
}

#[test]
fn a_former_name_does_not_lead_to_another_repository() {
    let world = World::new();
    world.edit_model(|model| model["repositories"][1]["former_names"] = json!(["acme/old"]));
    let mut agent = world.agent(&scoped("maintainer --repo acme/old"));
    let query = r#"{ repository(owner: "acme", name: "old") { issue(number: 1) { title } } }"#;
    assert!(!send(&mut agent, query, Value::Null).is_refused("repository").body.contains("CONFIDENTIAL"));

    let branch = json!({ "repositoryNameWithOwner": "acme/old", "branchName": "agent/x" });
    let commit = json!({
        "branch": branch, "message": { "headline": "x" }, "expectedHeadOid": "0".repeat(40),
        "fileChanges": { "additions": [{ "path": "x", "contents": "eA==" }] },
    });
    mutate(&mut agent, "createCommitOnBranch", commit).is_refused("repository");
    world.upstream_saw_no_write();
}

#[test]
fn hidden_text_is_removed_and_survives_an_edit() {
    let world = World::new();
    world.github("PATCH", "/repos/acme/app/issues/1", json!({ "body": "Shown\u{200b}\n<!-- bot:7 -->" }));
    let mut agent = world.agent(&scoped("issue-triage"));
    let issue = data(send(&mut agent, &in_app("issue(number: 1) { id text: body }"), Value::Null))["repository"]["issue"].take();
    assert_eq!(issue["text"].as_str().unwrap().trim(), "Shown");
    data(mutate(&mut agent, "updateIssue", json!({ "id": issue["id"], "body": "Edited" })));
    let body = first(&world, 0, "issues")["body"].to_string();
    assert!(body.contains("Edited") && body.contains("<!-- bot:7 -->"), "{body}");
}
