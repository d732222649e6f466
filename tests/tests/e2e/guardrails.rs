//! The guardrails over REST: what they let through, and what they do to replies.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox_tests::{Agent, Script, TOKEN, World, eventually};
use serde_json::{Value, json};

pub const APP: &str = "/repos/acme/app";

/// A key of a shape that is blocked. It is assembled, so that no scanner finds one in this file.
pub fn slack_key() -> String {
    ["xoxb", "2830174659", "9174023856", "Zk3Qw8Lm2Vt7Rb5Ny1Hc6Jd4"].join("-")
}

/// Makes a branch with one more file, and a pull request from it. Gives the pull request.
pub fn open_pull(world: &World, head: &str, base: &str, file: &str) -> Value {
    create_branch(world, head);
    world.github(
        "PUT",
        &format!("{APP}/contents/{file}"),
        json!({ "branch": head, "message": "Add", "content": "eA==" }),
    );
    world.github("POST", &format!("{APP}/pulls"), json!({ "title": "Change", "head": head, "base": base }))
}

pub fn create_branch(world: &World, name: &str) {
    world.github(
        "POST",
        &format!("{APP}/git/refs"),
        json!({ "ref": format!("refs/heads/{name}"), "sha": tip(world, "main") }),
    );
}

pub fn tip(world: &World, branch: &str) -> Value {
    world.github("GET", &format!("{APP}/git/ref/heads/{branch}"), Value::Null)["object"]["sha"].take()
}

fn maintainer(world: &World, settings: &str) -> Agent {
    world.policy(&format!("[agents.a]\nrepos = ['acme/*']\npresets = ['maintainer', 'read-only']\nbranches = ['agent/*']\napproval = 'skip'\n{settings}"));
    world.agent("")
}

#[test]
fn a_search_is_confined_before_it_is_sent() {
    let world = World::new();
    let mut agent = world.agent("--repo acme/app --preset read-only");
    assert_eq!(agent.get("/search/issues?q=plans").has_status(200).json()["total_count"], 0);
    assert_eq!(agent.get("/search/issues?q=crash").json()["total_count"], 1);
    assert_eq!(world.upstream_calls()[0], "GET /search/issues?q=repo%3Aacme%2Fapp+plans");
}

#[test]
fn lists_that_cross_repositories_are_filtered() {
    let world = World::new();
    let foreign = world.github("GET", "/repos/rival/vault/issues/1", Value::Null)["id"].take();
    world.github("POST", &format!("{APP}/issues/1/sub_issues"), json!({ "sub_issue_id": foreign }));
    let mut agent = maintainer(&world, "");
    for (path, left) in [
        ("/user/repos", 1),
        ("/notifications", 1),
        ("/issues?per_page=100", 75),
        ("/repos/acme/app/issues/1/sub_issues", 0),
    ] {
        let reply = agent.get(path).has_status(200);
        assert!(reply.json().as_array().unwrap().len() == left && !reply.body.contains("rival"), "{reply:?}");
    }
}

#[test]
fn a_rename_is_followed_only_within_the_repositories() {
    let world = World::new();
    let rename = |name: &str| {
        world.edit_model(|model| {
            model["repositories"][0]["former_names"] = json!(["acme/app"]);
            model["repositories"][0]["full_name"] = name.into();
        })
    };
    let follow = || {
        world.run(
            "--repo 'acme/*' --preset read-only",
            "curl -sL https://api.github.com/repos/acme/app/issues/42",
        )
    };
    rename("acme/application");
    follow().prints("Crash on start");
    rename("rival/app");
    follow().prints("\"repository\"").never_shows("Crash on start");
}

#[test]
fn a_new_repository_and_a_second_issue_must_be_within_too() {
    let world = World::new();
    let mut agent = maintainer(&world, "");
    agent.call("POST", "/orgs/acme/repos", json!({ "name": "new" })).has_status(201);
    agent
        .call("POST", &format!("{APP}/forks"), json!({ "organization": "acme", "name": "copy" }))
        .has_status(201);
    let child = agent.get(&format!("{APP}/issues/2")).json()["id"].take();
    agent
        .call("POST", &format!("{APP}/issues/1/sub_issues"), json!({ "sub_issue_id": child }))
        .has_status(201);
    agent.call("PATCH", "/notifications/threads/1001", Value::Null).has_status(204);
    world.forget_requests();

    agent.call("POST", "/orgs/rival/repos", json!({ "name": "new" })).is_refused("repository");
    agent.call("POST", "/user/repos", json!({ "name": "new" })).is_refused("repository");
    agent.call("POST", &format!("{APP}/forks"), json!({})).is_refused("repository");
    agent.call("PATCH", "/notifications/threads/2001", Value::Null).is_refused("repository");
    agent.call("POST", "/gists", json!({ "files": {} })).is_refused("no-rule");
    world.upstream_saw_no_write();
}

#[test]
fn a_public_read_goes_without_the_token() {
    let world = World::new();
    let mut agent = world.agent("--repo acme/app --preset coding-agent --public-reads --approval skip");
    agent.get("/repos/open/library/releases").has_status(200);
    agent.get("/repos/rival/vault/issues").has_status(404);
    agent
        .call("POST", "/repos/open/library/issues/1/comments", json!({ "body": "Hi" }))
        .is_refused("repository");
    assert_eq!(
        world.upstream_requests().iter().map(|seen| seen.credential.clone()).collect::<Vec<_>>(),
        [None, None]
    );
}

#[test]
fn an_agent_works_freely_in_its_own_branches() {
    let world = World::new();
    let mut agent = maintainer(&world, "");
    for branch in ["agent/a", "agent/b"] {
        agent
            .call(
                "POST",
                &format!("{APP}/git/refs"),
                json!({ "ref": format!("refs/heads/{branch}"), "sha": tip(&world, "main") }),
            )
            .has_status(201);
    }
    agent
        .call(
            "PUT",
            &format!("{APP}/contents/src%2Fnew.py"),
            json!({ "branch": "agent/b", "message": "Add", "content": "eA==" }),
        )
        .has_status(201);
    agent
        .call(
            "POST",
            &format!("{APP}/pulls"),
            json!({ "title": "Any base", "head": "agent/b", "base": "main" }),
        )
        .has_status(201);
    agent.call("PUT", &format!("{APP}/pulls/76/update-branch"), Value::Null).has_status(202);
    agent.call("PATCH", &format!("{APP}/pulls/76"), json!({ "base": "agent/a" })).has_status(200);
    let head = tip(&world, "agent/b");
    agent.call("PUT", &format!("{APP}/pulls/76/merge"), Value::Null).has_status(200);
    assert_eq!(world.upstream_writes().last().unwrap().json()["sha"], head, "the merge is pinned");
    agent.call("DELETE", &format!("{APP}/git/refs/heads%2Fagent%2Fb"), Value::Null).has_status(204);
}

#[test]
fn a_merge_cannot_be_raced_by_a_change_of_base_from_another_run() {
    let world = World::new();
    create_branch(&world, "agent/base");
    open_pull(&world, "agent/head", "agent/base", "x");
    let (mut merger, mut racer, main) = (maintainer(&world, ""), world.agent(""), tip(&world, "main"));
    world.script(Script::on("PUT /repos/acme/app/pulls/76/merge").held());
    merger.begin("PUT", &format!("{APP}/pulls/76/merge"), Value::Null);
    eventually("the merge arrive", || world.upstream_writes().len() == 1);
    let before = world.upstream_calls().len();
    racer.begin("PATCH", &format!("{APP}/pulls/76"), json!({ "base": "main" }));
    eventually("the other be judged", || world.upstream_calls().len() > before);
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(world.upstream_writes().len(), 1);
    world.release();
    merger.reply().has_status(200);
    racer.reply();
    assert_eq!(tip(&world, "main"), main);
}

#[test]
fn a_key_that_a_file_held_does_not_block_edits_but_the_real_token_always_does() {
    let world = World::new();
    create_branch(&world, "agent/x");
    let (file, old) = (format!("{APP}/contents/fixture.py"), format!("KEY = '{}'\n", slack_key()));
    let edit = |text: &str, sha: &Value| json!({ "branch": "agent/x", "message": "Edit", "sha": sha, "content": BASE64_STANDARD.encode(text) });
    let sha = world.github("PUT", &file, edit(&old, &Value::Null))["content"]["sha"].take();
    let mut agent = maintainer(&world, "");
    let refusal =
        agent.call("PUT", &file, edit(&old.replace("Zk3", "Xy9"), &sha)).is_refused("secret").says("Slack");
    assert!(!refusal.body.contains("xoxb"));
    world.upstream_saw_no_write();
    agent.call("PUT", &file, edit(&format!("{old}print(KEY)\n"), &sha)).has_status(200);

    let mut agent = maintainer(&world, "secrets = 'allow'");
    agent.call("POST", &format!("{APP}/issues"), json!({ "title": slack_key() })).has_status(201);
    world.forget_requests();
    agent.call("POST", &format!("{APP}/issues"), json!({ "title": TOKEN })).is_refused("secret");
    world.upstream_saw_nothing();
}

#[test]
fn hidden_text_is_removed_and_markers_survive_an_edit() {
    let world = World::new();
    let (issue, body) =
        (format!("{APP}/issues/1"), "<!-- bot: 7 -->\nIt\u{200b} fails\u{e0041}.\n\n`<!-- shown -->`");
    world.github("PATCH", &issue, json!({ "title": "Bug\u{202e}", "body": body }));
    world.github("POST", &format!("{issue}/comments"), json!({ "body": body }));
    world.github("PATCH", &format!("{APP}/releases/1"), json!({ "body": body }));
    world.github(
        "PUT",
        &format!("{APP}/contents/notes.md"),
        json!({ "branch": "main", "message": "Add", "content": BASE64_STANDARD.encode(body) }),
    );

    let (mut agent, shown) = (maintainer(&world, ""), "\nIt fails.\n\n`<!-- shown -->`");
    let mut expected = world.github("GET", &issue, Value::Null);
    (expected["title"], expected["body"]) = ("Bug".into(), shown.into());
    assert_eq!(agent.raw("GET", &issue, &[("range", "bytes=0-99")], None).json(), expected);
    for (path, pointer) in [
        (format!("{issue}/comments"), "/0/body"),
        (format!("{APP}/releases/latest"), "/body"),
        ("/search/issues?q=fails".into(), "/items/0/body"),
    ] {
        assert_eq!(agent.get(&path).json().pointer(pointer).unwrap(), shown);
    }
    assert_eq!(
        agent
            .raw(
                "GET",
                &format!("{APP}/contents/notes.md"),
                &[("accept", "application/vnd.github.raw+json")],
                None
            )
            .body,
        body
    );

    let reply = agent.call("PATCH", &issue, json!({ "body": format!("{shown}\n\nFixed.") })).has_status(200);
    assert!(!reply.body.contains("bot: 7"));
    assert_eq!(world.github("GET", &issue, Value::Null)["body"], format!("<!-- bot: 7 -->{shown}\n\nFixed."));
    maintainer(&world, "hidden_text = 'keep'").get(&issue).says("bot: 7");
}

#[test]
fn a_compressed_reply_is_filtered_too() {
    use std::io::Write;
    let world = World::new();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(br#"{"n":1.0,"body":"a\u003c!-- b --\u003e"}"#).unwrap();
    world.script(
        Script::on("/repos/acme/app/issues/1")
            .json(Value::Null)
            .header("content-encoding", "gzip")
            .body(gzip.finish().unwrap()),
    );
    let script = "curl -s --compressed https://api.github.com/repos/acme/app/issues/1";
    assert_eq!(world.run("--repo acme/app --preset read-only", script).stdout, r#"{"n":1.0,"body":"a"}"#);
}

#[test]
fn replies_hand_out_no_credential() {
    let world = World::new();
    world.script(Script::on("/user").json(json!({ "echo": TOKEN })));
    let mut agent = maintainer(&world, "allow = ['actions/create-registration-token-for-repo']");
    agent
        .call("POST", &format!("{APP}/actions/runners/registration-token"), Value::Null)
        .is_refused("denied");
    world.upstream_saw_nothing();
    for (path, secret) in [
        ("/user", TOKEN),
        (APP, "TEMPORARY"),
        ("/repos/acme/app/secret-scanning/alerts", "LEAKED"),
        ("/repos/acme/app/contents/README.md", "token="),
    ] {
        assert!(!agent.get(path).has_status(200).body.contains(secret), "{path}");
    }
}

#[test]
fn a_narrow_operation_admits_nothing_wider() {
    let world = World::new();
    let mut agent =
        world.agent("--repo acme/app --allow issues/close --allow issues/add-assignees --approval skip");
    let issue = format!("{APP}/issues/1");
    agent.call("PATCH", &issue, json!({ "state": "closed", "body": null })).is_refused("no-rule");
    agent
        .call("POST", &format!("{issue}/assignees"), json!({ "assignees": ["copilot-swe-agent[bot]"] }))
        .is_refused("branch");
    world.upstream_saw_nothing();
    agent.call("PATCH", &issue, json!({ "state": "closed", "state_reason": null })).has_status(200);
}

#[test]
fn a_files_description_is_filtered_whatever_was_asked_for() {
    let world = World::new();
    world.script(
        Script::on("/repos/acme/app/readme")
            .json(json!({ "download_url": "https://example.com/x?token=ABC" })),
    );
    let reply = maintainer(&world, "").raw(
        "GET",
        &format!("{APP}/readme"),
        &[("accept", "application/json; x=.raw")],
        None,
    );
    assert_eq!(reply.json()["download_url"], "https://example.com/x");
}

#[test]
fn an_operations_own_rule_and_mode_hold_on_every_route_to_it() {
    let world = World::new();
    create_branch(&world, "agent/base");
    open_pull(&world, "agent/head", "agent/base", "x");
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['maintainer']\nallow = ['pulls/merge-async']\ndeny = ['pulls/merge']\n\
         branches = ['agent/*']\ngraphql = 'scoped'\napproval = { default = 'skip', 'pulls/close' = 'ask' }",
    );
    let mut agent = world.agent("");
    agent
        .call("PATCH", &format!("{APP}/issues/76"), json!({ "state": "closed" }))
        .is_refused("approval-pending");
    agent.call("PUT", &format!("{APP}/pulls/76/merge-async"), Value::Null).is_refused("denied");
    agent
        .call("POST", &format!("{APP}/issues/1/assignees?assignees[]=copilot"), json!({}))
        .is_refused("malformed");
    let id = agent.get(&format!("{APP}/pulls/76")).json()["node_id"].take();
    for (mutation, more, reason) in [
        ("enablePullRequestAutoMerge", "", "denied"),
        ("updatePullRequestBranch", "updateMethod: REBASE", "no-rule"),
    ] {
        let query = format!(
            "mutation {{ {mutation}(input: {{ pullRequestId: {id} {more} }}) {{ clientMutationId }} }}"
        );
        agent.call("POST", "/graphql", json!({ "query": query })).is_refused(reason);
    }
    world.upstream_saw_no_write();
    agent.call("PATCH", &format!("{APP}/issues/1"), json!({ "state": "closed" })).has_status(200);
    agent.finish().complains("to admit it: --agent a --allow git/force-push").never_shows("--approval skip");
}

#[test]
fn a_receipt_holds_neither_a_link_of_the_agents_nor_an_encoded_key() {
    let world = World::new();
    let mut agent = maintainer(&world, "graphql = 'scoped'\nsecrets = 'allow'");
    let id = agent.get(&format!("{APP}/issues/1")).json()["node_id"].take();
    let input = format!(r#"subjectId: {id}, body: "Hi", clientMutationId: "https://elsewhere.example""#);
    let query = format!(
        "mutation {{ addComment(input: {{ {input} }}) {{ url: clientMutationId commentEdge {{ node {{ link: url }} }} }} }}"
    );
    agent.call("POST", "/graphql", json!({ "query": query })).has_status(200);
    agent.finish();
    let write = world.receipts().into_iter().find(|call| call["write"] == true).unwrap();
    assert!(
        write["outcome"]["url"].as_str().unwrap().starts_with("https://github.com/acme/app/issues/1#"),
        "{write}"
    );

    let (mut agent, content) = (world.agent("--dry-run"), BASE64_STANDARD.encode(slack_key()));
    agent
        .call(
            "PUT",
            &format!("{APP}/contents/x"),
            json!({ "branch": "agent/x", "message": "Add", "content": content }),
        )
        .says("dryRun");
    agent.finish();
    assert!(world.logs().iter().all(|log| !world.read(log).contains(&content)));
}

#[test]
fn a_push_with_nowhere_to_go_is_warned_of_at_the_start() {
    World::new()
        .run("--repo acme/app --preset coding-agent", "true")
        .succeeds()
        .complains("no branch is writable");
}
