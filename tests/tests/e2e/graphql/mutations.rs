//! Mutations meet the same rules and guardrails as REST.

use sandbox_tests::World;
use serde_json::{Value, json};

use super::{data, first, mutate, open_pull, scoped, send};

/// All that mutations need beyond `maintainer`.
const EVERYTHING: &str = "maintainer --allow issues/lock --allow issues/unlock --allow issues/remove-sub-issue \
    --allow issues/remove-dependency-blocked-by --allow pulls/unresolve-thread --allow git/update-ref \
    --allow repos/merge --allow repos/delete-file";

/// A valid input for every mutation, in one repository.
fn every_mutation(world: &World, index: usize, name: &str) -> Vec<(&'static str, Value)> {
    let pull = open_pull(world, name, "agent/x", "agent/base");
    let post = |path: String| {
        world.github("POST", &format!("/repos/{name}/{path}"), json!({ "body": "Hi", "title": "Two" }))
    };
    let comment = post("issues/1/comments".into())["node_id"].take();
    let thread =
        format!("PRRT_{}", post(format!("pulls/{}/comments", pull["number"]))["node_id"].as_str().unwrap());
    let review = post(format!("pulls/{}/reviews", pull["number"]))["node_id"].take();
    let (other, sha, pull) =
        (post("issues".into())["node_id"].take(), &pull["head"]["sha"], &pull["node_id"]);
    let [issue, label, discussion] =
        ["issues", "labels", "discussions"].map(|kind| first(world, index, kind)["node_id"].take());
    let home = &world.model()["repositories"][index]["id"];
    let (repository, branch) = (format!("R_{home}"), format!("REF_{home}_refs/heads/agent/y"));
    let files =
        json!({ "additions": [{ "path": "a", "contents": "aGkK" }], "deletions": [{ "path": "README.md" }] });
    vec![
        ("createIssue", json!({ "repositoryId": repository, "title": "New", "parentIssueId": issue })),
        ("updateIssue", json!({ "id": issue, "title": "Other" })),
        ("updateIssueIssueType", json!({ "issueId": issue, "issueTypeId": "IT_1" })),
        ("closeIssue", json!({ "issueId": issue })),
        ("reopenIssue", json!({ "issueId": issue })),
        ("addComment", json!({ "subjectId": issue, "body": "Hi" })),
        ("updateIssueComment", json!({ "id": comment, "body": "Ho" })),
        ("addReaction", json!({ "subjectId": comment, "content": "EYES" })),
        ("deleteIssueComment", json!({ "id": comment })),
        ("addLabelsToLabelable", json!({ "labelableId": issue, "labelIds": label })),
        ("removeLabelsFromLabelable", json!({ "labelableId": issue, "labelIds": label })),
        ("createLabel", json!({ "repositoryId": repository, "name": "new", "color": "ffffff" })),
        ("updateLabel", json!({ "id": label, "name": "other" })),
        ("deleteLabel", json!({ "id": label })),
        ("addAssigneesToAssignable", json!({ "assignableId": issue, "assigneeIds": "U_a" })),
        ("removeAssigneesFromAssignable", json!({ "assignableId": issue, "assigneeIds": "U_a" })),
        ("replaceActorsForAssignable", json!({ "assignableId": issue, "actorLogins": "b" })),
        ("addSubIssue", json!({ "issueId": issue, "subIssueId": other })),
        ("removeSubIssue", json!({ "issueId": issue, "subIssueId": other })),
        ("addBlockedBy", json!({ "issueId": issue, "blockingIssueId": other })),
        ("removeBlockedBy", json!({ "issueId": issue, "blockingIssueId": other })),
        ("lockLockable", json!({ "lockableId": issue })),
        ("unlockLockable", json!({ "lockableId": issue })),
        (
            "createPullRequest",
            json!({ "repositoryId": repository, "title": "New", "headRefName": "agent/x", "baseRefName": "main" }),
        ),
        ("updatePullRequest", json!({ "pullRequestId": pull, "title": "Other" })),
        ("closePullRequest", json!({ "pullRequestId": pull })),
        ("reopenPullRequest", json!({ "pullRequestId": pull })),
        ("convertPullRequestToDraft", json!({ "pullRequestId": pull })),
        ("markPullRequestReadyForReview", json!({ "pullRequestId": pull })),
        ("requestReviews", json!({ "pullRequestId": pull, "userIds": "U_a" })),
        ("requestReviewsByLogin", json!({ "pullRequestId": pull, "userLogins": "a" })),
        ("addPullRequestReview", json!({ "pullRequestId": pull, "event": "APPROVE" })),
        ("addPullRequestReviewThreadReply", json!({ "pullRequestReviewThreadId": thread, "body": "Hi" })),
        ("addPullRequestReviewThread", json!({ "pullRequestReviewId": review, "path": "a", "body": "Hi" })),
        ("submitPullRequestReview", json!({ "pullRequestReviewId": review, "event": "COMMENT" })),
        ("deletePullRequestReview", json!({ "pullRequestReviewId": review })),
        ("resolveReviewThread", json!({ "threadId": thread })),
        ("unresolveReviewThread", json!({ "threadId": thread })),
        ("enablePullRequestAutoMerge", json!({ "pullRequestId": pull })),
        ("disablePullRequestAutoMerge", json!({ "pullRequestId": pull })),
        ("updatePullRequestBranch", json!({ "pullRequestId": pull })),
        ("mergePullRequest", json!({ "pullRequestId": pull })),
        ("addDiscussionComment", json!({ "discussionId": discussion, "body": "Hi" })),
        ("createRef", json!({ "repositoryId": repository, "name": "refs/heads/agent/y", "oid": sha })),
        ("updateRef", json!({ "refId": branch, "oid": sha })),
        (
            "createCommitOnBranch",
            json!({
                "branch": { "repositoryNameWithOwner": name, "branchName": "agent/y" },
                "message": { "headline": "Add" }, "expectedHeadOid": sha, "fileChanges": files,
            }),
        ),
        ("mergeBranch", json!({ "repositoryId": repository, "base": "agent/base", "head": "agent/y" })),
        ("deleteRef", json!({ "refId": branch })),
    ]
}

#[test]
fn each_works_at_home_with_a_rule_and_nowhere_else() {
    let world = World::new();
    let (own, foreign) = (every_mutation(&world, 0, "acme/app"), every_mutation(&world, 1, "rival/vault"));
    let list = include_str!("../../../../github/data/graphql.txt").split("\nMutation\n").nth(1).unwrap();
    let listed = list.split("\n\n").next().unwrap().split_whitespace().filter(|word| !word.ends_with(':'));
    assert_eq!(listed.count(), own.len(), "a listed mutation has no test");

    let (mut reader, mut writer) = (world.agent(&scoped("read-only")), world.agent(&scoped(EVERYTHING)));
    for ((name, own), (_, foreign)) in own.into_iter().zip(foreign) {
        eprintln!("{name}");
        world.forget_requests();
        mutate(&mut writer, name, foreign).is_refused("repository");
        mutate(&mut reader, name, own.clone()).is_refused("no-rule");
        world.upstream_saw_no_write();
        data(mutate(&mut writer, name, own));
        assert_eq!(world.upstream_writes().len(), 1);
    }
}

#[test]
fn every_id_and_every_part_is_judged() {
    let world = World::new();
    let mut agent = world.agent(&scoped(EVERYTHING));
    let ids = json!({ "own": first(&world, 0, "issues")["node_id"], "other": first(&world, 1, "issues")["node_id"] });
    let comment = r#"a: addComment(input: { subjectId: $own, body: "Hi" }) { __typename }"#;
    for (reason, second) in [
        ("repository", r#"addComment(input: { subjectId: $other, body: "Hi" })"#),
        ("repository", "addSubIssue(input: { issueId: $own, subIssueId: $other })"),
        ("repository", "closeIssue(input: { issueId: $own, duplicateIssueId: $other })"),
        (
            "repository",
            r#"createPullRequest(input: { repositoryId: "R_1001", title: "", baseRefName: "main", headRefName: "rival:x" })"#,
        ),
        ("graphql", r#"updateIssue(input: { id: $own, agentAssignment: { targetRepositoryId: "R_2001" } })"#),
        ("graphql", r#"transferIssue(input: { issueId: $own, repositoryId: "R_2001" })"#),
    ] {
        let query = format!("mutation($own: ID!, $other: ID!) {{ {comment} {second} {{ __typename }} }}");
        send(&mut agent, &query, ids.clone()).is_refused(reason);
    }
    world.upstream_saw_no_write();
}

#[test]
fn the_input_decides_the_operation() {
    let world = World::new();
    let pull = open_pull(&world, "acme/app", "feature", "main")["node_id"].take();
    let (issue, label) =
        (first(&world, 0, "issues")["node_id"].take(), first(&world, 0, "labels")["node_id"].take());
    world.github("POST", "/repos/acme/app/issues/1/assignees", json!({ "assignees": ["reporter"] }));
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['maintainer']\ngraphql = 'scoped'\napproval = 'skip'\n\
        deny = ['issues/close', 'pulls/approve', 'issues/add-labels', 'issues/remove-assignees']",
    );
    let mut agent = world.agent("");
    for (name, input) in [
        ("updateIssue", json!({ "id": issue, "state": "CLOSED" })),
        ("addPullRequestReview", json!({ "pullRequestId": pull, "event": "APPROVE" })),
        ("updatePullRequest", json!({ "pullRequestId": pull, "labelIds": [label] })),
        ("replaceActorsForAssignable", json!({ "assignableId": issue, "actorLogins": ["operator"] })),
    ] {
        mutate(&mut agent, name, input).is_refused("denied");
    }
    world.upstream_saw_no_write();
    data(mutate(
        &mut agent,
        "replaceActorsForAssignable",
        json!({ "assignableId": issue, "actorLogins": ["operator", "reporter"] }),
    ));
}

#[test]
fn a_merge_is_pinned_and_cannot_be_raced_within_a_document() {
    let world = World::new();
    let pull = open_pull(&world, "acme/app", "agent/x", "agent/base");
    let (mut agent, id) = (world.agent(&scoped("maintainer")), &pull["node_id"]);
    let both = r#"mutation($id: ID!) {
        updatePullRequest(input: { pullRequestId: $id, baseRefName: "main" }) { __typename }
        mergePullRequest(input: { pullRequestId: $id }) { __typename } }"#;
    send(&mut agent, both, json!({ "id": id })).is_refused("graphql");
    world.upstream_saw_no_write();

    data(mutate(&mut agent, "enablePullRequestAutoMerge", json!({ "pullRequestId": id })));
    mutate(&mut agent, "updatePullRequest", json!({ "pullRequestId": id, "baseRefName": "main" }))
        .is_refused("branch");
    let [sent] = &world.upstream_writes()[..] else { panic!("one write was admitted") };
    assert_eq!(sent.json()["variables"]["input"]["expectedHeadOid"], pull["head"]["sha"]);
}

#[test]
fn a_receipt_names_the_operation_and_the_repository() {
    let world = World::new();
    world.run(&scoped("issue-triage"), "gh issue comment 42 -R acme/app -b Hello").succeeds();
    let receipts = world.receipts();
    let last = receipts.last().unwrap();
    assert_eq!(
        [&last["operation"], &last["repository"], &last["decision"]],
        ["issues/create-comment", "acme/app", "allow"]
    );
    assert!(world.read(&world.logs()[0]).contains("issues/42#issuecomment"));
}
