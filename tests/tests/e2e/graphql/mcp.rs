//! What GitHub's own MCP server asks for, under the presets that its tools belong to.

use super::*;

#[test]
fn issues_come_with_their_field_values_and_their_relatives() {
    let world = World::new();
    world.edit_model(|model| {
        let child = model["repositories"][0]["collections"]["issues"][0]["id"].clone();
        model["repositories"][1]["collections"]["issues"][0]["sub_issue_ids"] = json!([child]);
    });
    let values = "issueFieldValues(first: 25) { nodes { __typename
        ... on IssueFieldNumberValue { valueNumber: value field { ... on IssueFieldNumber { name fullDatabaseId } } }
        ... on IssueFieldSingleSelectValue { value field { ... on IssueFieldSingleSelect { name fullDatabaseId } } }
        ... on IssueFieldDateValue { value } ... on IssueFieldTextValue { value } } }";
    let listing = format!(
        r#"query($filters: [IssueFieldValueFilter!]!) {{ repository(owner: "acme", name: "app") {{ isPrivate
        issues(first: 2, orderBy: {{ field: CREATED_AT, direction: DESC }}, filterBy: {{ issueFieldValues: $filters }}) {{
            totalCount nodes {{ number title body databaseId author {{ login }} comments {{ totalCount }} {values} }} }} }} }}"#
    );
    let relative = "number title state url author { login } repository { nameWithOwner }";
    let details = format!(
        "query($ids: [ID!]!) {{ nodes(ids: $ids) {{ ... on Issue {{ {values} parent {{ {relative} }}
        closedByPullRequestsReferences(first: 5, includeClosedPrs: true) {{ totalCount nodes {{ {relative} }} }}
        subIssuesSummary {{ total completed percentCompleted }} }} }} }}"
    );
    for preset in ["read-only", "issue-triage", "coding-agent", "maintainer"] {
        let mut agent = world.agent(&scoped(preset));
        let filters = json!({ "filters": [{ "fieldName": "Priority", "singleSelectOptionValue": "High" }] });
        assert_eq!(data(send(&mut agent, &listing, filters))["repository"]["issues"]["totalCount"], 75);
        let found =
            data(send(&mut agent, &details, json!({ "ids": [first(&world, 0, "issues")["node_id"]] })));
        let parent = &found["nodes"][0]["parent"];
        assert_eq!(
            (&parent["number"], &parent["title"], &parent["author"]),
            (&json!(1), &json!(""), &Value::Null)
        );
    }
}

#[test]
fn a_review_is_begun_added_to_and_then_submitted_or_deleted() {
    let world = World::new();
    let pull = open_pull(&world, "acme/app", "fix", "main")["node_id"].take();
    let mut agent = world.agent(&scoped("code-review"));
    data(mutate(&mut agent, "addPullRequestReview", json!({ "pullRequestId": pull })));
    data(mutate(
        &mut agent,
        "deletePullRequestReview",
        json!({ "pullRequestReviewId": first(&world, 0, "reviews")["node_id"] }),
    ));
    assert_eq!(world.model()["repositories"][0]["collections"]["reviews"], json!([]));

    data(mutate(&mut agent, "addPullRequestReview", json!({ "pullRequestId": pull })));
    let review = first(&world, 0, "reviews")["node_id"].take();
    let thread = json!({ "pullRequestReviewId": review, "path": "fix.txt", "line": 1, "subjectType": "LINE", "body": "Why?" });
    data(mutate(&mut agent, "addPullRequestReviewThread", thread));
    data(mutate(
        &mut agent,
        "submitPullRequestReview",
        json!({ "pullRequestReviewId": review, "event": "COMMENT" }),
    ));
    assert_eq!(first(&world, 0, "reviews")["state"], "COMMENTED");
    assert_eq!(first(&world, 0, "review_comments")["body"], "Why?");
}

#[test]
fn submitting_a_review_is_no_way_round_the_rules() {
    let world = World::new();
    let pull = open_pull(&world, "acme/app", "fix", "main")["node_id"].take();
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['code-review']\ndeny = ['pulls/approve']\n\
         graphql = 'scoped'\napproval = 'skip'",
    );
    let mut agent = world.agent("");
    data(mutate(&mut agent, "addPullRequestReview", json!({ "pullRequestId": pull })));
    let review = first(&world, 0, "reviews")["node_id"].take();
    world.forget_requests();
    for (input, reason) in [
        (json!({ "pullRequestReviewId": review, "event": "APPROVE" }), "denied"),
        (json!({ "pullRequestId": pull, "event": "APPROVE" }), "denied"),
        (json!({ "pullRequestId": pull, "pullRequestReviewId": review, "event": "COMMENT" }), "malformed"),
    ] {
        mutate(&mut agent, "submitPullRequestReview", input).is_refused(reason);
    }
    world.upstream_saw_no_write();
}

#[test]
fn labels_are_made_renamed_and_deleted() {
    let world = World::new();
    let mut agent = world.agent(&scoped("issue-triage"));
    data(mutate(
        &mut agent,
        "createLabel",
        json!({ "repositoryId": "R_1001", "name": "kind/new", "color": "ffffff" }),
    ));
    let query = r#"{ repository(owner: "acme", name: "app") { label(name: "kind/new") { id } } }"#;
    let id = data(send(&mut agent, query, Value::Null))["repository"]["label"]["id"].take();
    data(mutate(&mut agent, "updateLabel", json!({ "id": id, "name": "newer" })));
    data(mutate(&mut agent, "deleteLabel", json!({ "id": id })));
    mutate(&mut agent, "deleteLabel", json!({ "id": first(&world, 1, "labels")["node_id"] }))
        .is_refused("repository");
    agent.finish();
    let writes = world.receipts().into_iter().filter(|it| it["write"] == true && it["decision"] == "allow");
    let operations: Vec<_> = writes.map(|mut it| it["operation"].take()).collect();
    assert_eq!(operations, ["issues/create-label", "issues/update-label", "issues/delete-label"]);
}
