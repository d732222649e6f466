//! Text by those who cannot write to a public repository.

use super::*;

const ISSUES: &str = r#"{ repository(owner: "acme", name: "site") { issues(first: 9) { nodes {
    heading: title body comments(first: 9) { nodes { body } } } } } }"#;

#[test]
fn prompts_and_receipts_say_that_a_stranger_was_read() {
    for is_graphql in [false, true] {
        let world = world_with("");
        let issue = open_as_stranger(&world, "Help", MARKER);
        let mut agent = world.agent("");
        agent.get(PUBLIC_ISSUE).has_status(200);
        comment(&mut agent, PUBLIC_ISSUE, "Before").is_refused("approval-pending");
        assert!(!waiting(&world)[0].to_string().contains("mallory"));

        if is_graphql { query(&mut agent, ISSUES) } else { agent.get(&issue) }.says(MARKER);
        comment(&mut agent, PUBLIC_ISSUE, "After").is_refused("approval-pending");
        world.sandbox("approvals list").output().prints("mallory in acme/site");
        agent.finish();
        let marked: Vec<_> =
            world.receipts().into_iter().filter_map(|call| call.get("strangers").cloned()).collect();
        assert_eq!(marked, vec![json!(["mallory in acme/site"]); 2], "the read, and the write after it");
    }
}

#[test]
fn trusted_withholds_it_over_rest_search_and_graphql() {
    let world = world_with("authors = 'trusted'\ntrusted_authors = ['Renovate[bot]']\napproval = 'skip'");
    let issue = open_as_stranger(&world, MARKER, MARKER);
    for (login, association, text) in [
        ("mallory", "COLLABORATOR", MARKER),
        ("private-member", "NONE", "From a member"),
        ("renovate[bot]", "NONE", "From the bot"),
    ] {
        world.github("POST", &format!("{PUBLIC_ISSUE}/comments"), written_by(login, association, "", text));
    }
    world.github("POST", &format!("{PUBLIC_ISSUE}/comments"), json!({ "user": null, "body": MARKER }));
    world.github(
        "POST",
        &format!("{PUBLIC_ISSUE}/timeline"),
        json!({ "rename": { "from": MARKER, "to": "First" } }),
    );
    world
        .script(Script::on("/repos/acme/site/collaborators/renovate*").json(json!({ "permission": "none" })));
    world.github("PATCH", PRIVATE_ISSUE, written_by("mallory", "NONE", "Private", "All are invited here"));

    let mut agent = world.agent("");
    let search =
        r#"{ search(query: "repo:acme/site", type: ISSUE, first: 9) { nodes { ...on Issue { title } } } }"#;
    let unchanged = format!(
        "mutation {{ updateIssue(input: {{ id: {} }}) {{ issue {{ body }} }} }}",
        node_id(&world, &issue)
    );
    for reply in [
        agent.get(&issue),
        agent.get("/repos/acme/site/issues").says("First"),
        agent.get("/search/issues?q=repo:acme/site").says("First"),
        agent.get(&format!("{PUBLIC_ISSUE}/comments")).says("From a member").says("From the bot"),
        agent.get(&format!("{PUBLIC_ISSUE}/timeline")),
        agent.call("POST", &format!("{issue}/assignees"), json!({ "assignees": ["operator"] })),
        query(&mut agent, ISSUES).says("First").says("From a member"),
        query(&mut agent, search).says("First"),
        query(&mut agent, &unchanged),
    ] {
        assert!(reply.body.contains("withheld") && !reply.body.contains(MARKER), "{reply:#?}");
    }
    agent.get(PRIVATE_ISSUE).says("All are invited here");
    agent.finish();
    let receipts = world.receipts();
    assert!(
        receipts.iter().any(|call| call["withheld"] == 2)
            && receipts.iter().all(|call| call["strangers"].is_null())
    );
    let asked = world.upstream_calls().into_iter().filter(|call| call.contains("mallory/permission"));
    assert_eq!(asked.count(), 1);
}

#[test]
fn an_author_who_cannot_be_looked_up_is_not_trusted() {
    let world = world_with("authors = 'trusted'");
    world.github("PATCH", PUBLIC_ISSUE, written_by("someone", "MEMBER", "Title", MARKER));
    world.script(Script::on("/repos/acme/site/collaborators/*").status(403).times(1));
    let mut agent = world.agent("");
    assert!(!agent.get(PUBLIC_ISSUE).says("withheld").body.contains(MARKER));
    agent.get(PUBLIC_ISSUE).says(MARKER);
}
