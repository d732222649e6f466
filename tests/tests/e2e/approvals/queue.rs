//! Asking, and answering from elsewhere.

use nix::sys::signal::Signal;
use sandbox_tests::Script;

use super::*;

#[test]
fn a_write_waits_in_the_queue_and_passes_once_when_it_is_sent_again() {
    let world = world_with("");
    let mut agent = world.agent("");
    agent.get("/repos/acme/app/issues/42").has_status(200);
    let refusal = comment(&mut agent, "Hello").is_refused("approval-pending");
    let request = only_request(&world);
    refusal.says(request["id"].as_str().unwrap());
    assert_eq!([&request["agent"], &request["operation"]], ["bot", "issues/create-comment"]);
    assert_eq!(request["repository"], "acme/app");
    assert_eq!(
        request["input"],
        json!({ "body": "Hello", "owner": "acme", "repo": "app", "issue_number": 42 })
    );
    agent.finish().complains("1 request left waiting").never_shows("--approval skip");

    answer(&world, "approve");
    world.upstream_saw_no_write();
    let mut agent = world.agent("");
    comment(&mut agent, "Hello!").is_refused("approval-pending");
    agent
        .call("POST", "/repos/acme/app/issues/1/comments", json!({ "body": "Hello" }))
        .is_refused("approval-pending");
    comment(&mut agent, "Hello").has_status(201);
    comment(&mut agent, "Hello").is_refused("approval-pending");
    agent.finish();
    assert_eq!(sent_comments(&world), ["Hello"]);
    assert_eq!(approvers(&world), [format!("person: tester (request {})", request["id"].as_str().unwrap())]);
}

#[test]
fn a_held_write_lets_other_calls_by_and_the_agent_reads_the_denial() {
    let world = world_with("approval_wait = '1m'");
    let mut agent = world.agent("");
    agent.shell(&format!(r#"curl -s https://api.github.com{COMMENTS} -d '{{"body":"Hi"}}' > reply 2>&1 &"#));
    only_request(&world);
    agent.get("/repos/acme/app").has_status(200);
    answer(&world, "deny --reason 'Ask for a log first'");
    eventually("the denial", || world.read("reply").contains("Ask for a log first"));
    assert!(world.read("reply").contains("approval-denied"));
    world.upstream_saw_no_write();
}

#[test]
fn a_request_shows_its_effect() {
    let world = world_with("");
    let mut agent = world.agent("");
    agent
        .call("PATCH", "/repos/acme/app/issues/42", json!({ "state": "closed" }))
        .is_refused("approval-pending");
    comment(&mut agent, "One\n\x1b[2JTwo\u{202e}").is_refused("approval-pending");
    let readme = agent.get("/repos/acme/app/contents/README.md").json();
    let main = agent.get("/repos/acme/app/branches/main").json();
    world.github(
        "POST",
        "/repos/acme/app/git/refs",
        json!({ "ref": "refs/heads/agent/a", "sha": main["commit"]["sha"] }),
    );
    let edit =
        json!({ "message": "Edit", "branch": "agent/a", "sha": readme["sha"], "content": "TmV3IHRleHQK" });
    agent.call("PUT", "/repos/acme/app/contents/README.md", edit).is_refused("approval-pending");
    agent.shell(&format!("{COMMIT}; git push origin HEAD")).fails().complains("sandbox approvals approve");

    let listed = world.sandbox("approvals list").output().succeeds();
    listed
        .prints("Close acme/app#42, Crash on start")
        .prints("│   One\n│   \\u{1b}[2JTwo\\u{202e}\n")
        .prints("Write README.md in acme/app")
        .prints("\n│ -")
        .prints("│ +New text")
        .prints("Push agent/fix to acme/app")
        .prints("Fix the crash")
        .prints("fix.txt")
        .never_shows("\x1b");
    world.upstream_saw_no_write();
}

#[test]
fn an_approved_push_passes_and_another_commit_does_not() {
    let world = world_with("");
    world.run("", &format!("{COMMIT}; git push origin HEAD")).fails();
    answer(&world, "approve");
    let another = "cd app; git commit -q --allow-empty -m More; git push origin HEAD";
    world.run("", another).fails().complains("approval");
    world.upstream_saw_no_write();
    world.run("", "cd app; git -c pack.compression=0 push origin HEAD^:refs/heads/agent/fix").succeeds();
    assert_eq!(world.upstream_writes().len(), 1);
}

#[test]
fn the_policy_and_the_facts_are_checked_again_after_the_answer() {
    let world = world_with("approval_wait = '1m'");
    let mut agent = world.agent("");
    agent.begin("POST", COMMENTS, json!({ "body": "Hello" }));
    only_request(&world);
    set_policy(&world, "deny = ['issues/create-comment']");
    answer(&world, "approve");
    agent.reply().is_refused("denied");

    let close =
        |agent: &mut Agent| agent.call("PATCH", "/repos/acme/app/issues/1", json!({ "state": "closed" }));
    close(&mut agent).is_refused("approval-pending");
    answer(&world, "approve");
    world.github("PATCH", "/repos/acme/app/issues/1", json!({ "title": "Something else" }));
    close(&mut agent).is_refused("approval-pending");
    world.upstream_saw_no_write();
}

#[test]
fn a_watcher_makes_writes_wait_and_answers_them() {
    let world = world_with("");
    let mut watcher = world.sandbox("approvals watch").spawn();
    watcher.wait_for("watching");
    let mut agent = world.agent("");
    agent.begin("POST", COMMENTS, json!({ "body": "First" }));
    watcher.wait_for("body: First");
    watcher.send("y");
    agent.reply().has_status(201);
    agent.begin("POST", COMMENTS, json!({ "body": "Second" }));
    watcher.wait_for("body: Second");
    watcher.send("n Enough now");
    agent.reply().is_refused("approval-denied").says("Enough now");

    watcher.signal(Signal::SIGINT);
    watcher.finish().succeeds();
    comment(&mut agent, "Third").is_refused("approval-pending");
    assert_eq!(sent_comments(&world), ["First"]);
}

#[test]
fn the_notify_command_hears_of_each_new_request_as_text() {
    let world =
        world_with("[approvals]\nnotify = '{ echo \"$SANDBOX_APPROVAL_TITLE\"; cat; } >> \"$HOME/notices\"'");
    let mut agent = world.agent("");
    for _ in 0..2 {
        let issue = json!({ "title": "$(touch $HOME/pwned)" });
        agent.call("POST", "/repos/acme/app/issues", issue).is_refused("approval-pending");
    }
    agent.finish();
    let notices = world.read(world.home().join("notices"));
    let [title, request] = notices.lines().collect::<Vec<_>>()[..] else { panic!("{notices}") };
    assert_eq!(title, "Open an issue in acme/app: $(touch $HOME/pwned)");
    assert_eq!(request.parse::<Value>().unwrap(), only_request(&world));
    assert!(!world.home().join("pwned").exists());
}

#[test]
fn the_queue_is_bounded() {
    let world = world_with("");
    let mut agent = world.agent("");
    let mut open =
        |number| agent.call("POST", "/repos/acme/app/issues", json!({ "title": format!("{number}") }));
    for number in 0..100 {
        open(number).is_refused("approval-pending");
    }
    open(100).is_refused("busy").says("100 of your writes");
    assert_eq!(waiting(&world).len(), 100);
    world.upstream_saw_no_write();
}

#[test]
fn an_approved_merge_asks_again_if_its_head_has_moved() {
    let world = world_with("");
    let main = world.github("GET", "/repos/acme/app/branches/main", Value::Null);
    let commit = |path: &str| {
        let file = json!({ "message": "Add", "branch": "agent/head", "content": "eAo=" });
        world.github("PUT", &format!("/repos/acme/app/contents/{path}"), file)["commit"]["sha"].take()
    };
    for branch in ["refs/heads/agent/base", "refs/heads/agent/head"] {
        world.github(
            "POST",
            "/repos/acme/app/git/refs",
            json!({ "ref": branch, "sha": main["commit"]["sha"] }),
        );
    }
    commit("reviewed.txt");
    world.github(
        "POST",
        "/repos/acme/app/pulls",
        json!({ "title": "Fix", "head": "agent/head", "base": "agent/base" }),
    );
    let mut agent = world.agent("");
    let mut merge = || agent.call("PUT", "/repos/acme/app/pulls/76/merge", json!({}));
    merge().is_refused("approval-pending");
    answer(&world, "approve");

    let head = commit("slipped-in.txt");
    merge().is_refused("approval-pending");
    let shown = format!("#76 merges agent/head (at {}) into agent/base", head.as_str().unwrap());
    assert_eq!(only_request(&world)["details"][0], shown);
    world.upstream_saw_no_write();
    answer(&world, "approve");
    merge().has_status(200);
    assert_eq!(world.upstream_writes()[0].json()["sha"], head);
}

#[test]
fn a_graphql_mutation_asks_as_the_write_that_it_equals() {
    let world = world_with("graphql = 'scoped'");
    let close = "gh issue close 42 --repo acme/app";
    world.run("", close).fails().complains("approval-pending");
    assert_eq!(only_request(&world)["title"], "Close acme/app#42, Crash on start");
    answer(&world, "approve");
    world.upstream_saw_no_write();
    world.run("", close).succeeds();
    assert_eq!(world.github("GET", "/repos/acme/app/issues/42", Value::Null)["state"], "closed");
}

#[test]
fn a_look_up_that_fails_after_the_answer_does_not_lose_the_approval() {
    let world = world_with("approval_wait = '1m'");
    let mut agent = world.agent("");
    agent.begin("POST", COMMENTS, json!({ "body": "Hello" }));
    only_request(&world);
    world.script(Script::on("GET /repos/acme/app/issues/42").status(500).times(2));
    answer(&world, "approve");
    agent.reply().is_refused("fact-unavailable");
    world.upstream_saw_no_write();
    comment(&mut agent, "Hello").has_status(201);
}

#[test]
fn a_request_names_all_that_approving_it_would_cover() {
    let world = world_with("approval = 'skip'");
    world.run("", &format!("{COMMIT}; git push origin HEAD")).succeeds();
    set_policy(&world, "approval = 'once'");
    world.run("", "cd app; git commit -q --amend -m Other; git push --force origin HEAD").fails();
    let covered = "git/push in acme/app, git/force-push in acme/app for the rest of the run";
    world.sandbox("approvals list").output().prints(covered);
}
