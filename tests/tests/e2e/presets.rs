//! The real tools of github-tools, each under the preset of the same name.

use sandbox_tests::World;
use serde_json::json;

use crate::guardrails::{APP, create_branch, open_pull};

/// The tools that need GraphQL.
const GRAPHQL: [&str; 6] = [
    "addDiscussionComment",
    "getBlame",
    "getDiscussion",
    "listDiscussions",
    "listPullRequestReviewThreads",
    "resolveReviewThread",
];

#[test]
fn every_tool_works_under_its_preset() {
    let presets = [
        "ci-ops",
        "code-review",
        "discussion-moderator",
        "issue-triage",
        "maintainer",
        "notification-inbox",
        "pr-author",
        "release-manager",
        "repo-explorer",
        "security-audit",
    ];
    let scoped =
        ["code-review", "discussion-moderator", "maintainer", "pr-author", "repo-explorer", "security-audit"];
    let blocked = presets.map(|preset| (preset, "block"));
    // The tools pause between writes, so the presets run side by side.
    std::thread::scope(|scope| {
        for (preset, graphql) in blocked.into_iter().chain(scoped.map(|preset| (preset, "scoped"))) {
            scope.spawn(move || run_tools(preset, graphql));
        }
    });
}

fn run_tools(preset: &str, graphql: &str) {
    let world = World::new();
    world.add_node_modules();
    world.write("tools.mjs", include_str!("presets.mjs"));
    create_branch(&world, "agent/base");
    open_pull(&world, "agent/feature", "agent/base", "feature.txt");
    let comment_on =
        |number| world.github("POST", &format!("{APP}/issues/{number}/comments"), json!({ "body": "Hi" }));
    let [comment, other] = [1, 76].map(|number| comment_on(number)["id"].take());
    let review_comment = world.github(
        "POST",
        &format!("{APP}/pulls/76/comments"),
        json!({ "body": "Hi", "path": "feature.txt" }),
    );
    let gist = world.github("POST", "/gists", json!({ "files": {} }))["id"].take();
    let inputs = json!({
        "all": { "commentId": comment, "gistId": gist, "threadId": "1001" },
        "createOrUpdateFile": { "branch": "agent/feature", "path": "new.txt" },
        "createRepository": { "org": "acme", "isPrivate": true },
        "forkRepository": { "organization": "acme", "name": "fork" },
        "deletePullRequestComment": { "commentId": other },
        "replyToReviewComment": { "commentId": review_comment["id"] },
    "resolveReviewThread": { "threadId": format!("PRRT_{}", review_comment["node_id"].as_str().unwrap()) },
        "updatePullRequest": { "title": "New" },
    });
    let flags =
        format!("--repo 'acme/*' --preset {preset} --branch 'agent/*' --approval skip --graphql {graphql}");
    let outcome =
        world.inside(&flags).args(["node", "tools.mjs", preset, &inputs.to_string()]).output().succeeds();

    let mut endings = outcome.json_lines();
    assert!(endings.len() > 4);
    endings.retain(|tool| {
        let expected = match tool["name"].as_str().unwrap() {
            name if GRAPHQL.contains(&name) && graphql == "block" => "(graphql)",
            // A write with no repository needs a rule of its own.
            "createGist" | "updateGist" | "deleteGist" | "createGistComment" => "(no-rule)",
            _ => return tool["ending"] != "ok",
        };
        !tool["ending"].as_str().unwrap().contains(expected)
    });
    assert!(endings.is_empty(), "under {preset}: {endings:#?}");
    assert!(
        world.upstream_calls().iter().all(
            |call| (graphql == "scoped" || !call.contains("graphql")) && !call.starts_with("POST /gists")
        )
    );
}

#[test]
fn a_coding_agent_tends_its_pull_request_and_updates_no_other_branch() {
    let world = World::new();
    let [own, other] =
        ["agent/a", "feature"].map(|head| open_pull(&world, head, "main", "a.txt")["number"].take());
    world.forget_requests();
    let mut agent = world.agent("--repo acme/app --preset coding-agent --branch 'agent/*' --approval skip");
    agent.call("PUT", &format!("{APP}/pulls/{other}/update-branch"), json!({})).is_refused("branch");
    world.upstream_saw_no_write();

    agent.call("POST", &format!("{APP}/issues/{own}/labels"), json!({ "labels": ["bug"] })).has_status(200);
    agent.call("DELETE", &format!("{APP}/issues/{own}/labels/bug"), json!(null)).has_status(200);
    let reviewers = json!({ "reviewers": ["reporter"] });
    agent.call("POST", &format!("{APP}/pulls/{own}/requested_reviewers"), reviewers).has_status(201);
    agent.call("PUT", &format!("{APP}/pulls/{own}/update-branch"), json!({})).has_status(202);
    assert_eq!(world.upstream_writes().len(), 4);
}
