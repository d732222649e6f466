//! Protected files, in every commit that a ref takes in.

use sandbox_tests::{Agent, Script, World};
use serde_json::{Value, json};

use super::{CODER, Checkout, WORKFLOW, colleague};

const PUSH: &str = "git push --force origin HEAD:refs/heads/agent/x";

#[test]
fn no_commit_of_a_push_may_touch_one() {
    let mut checkout = Checkout::new(CODER);
    for change in [
        format!("put {WORKFLOW} evil"),
        format!("put {WORKFLOW} evil; git revert --no-edit HEAD; put a 1"),
        format!("git rm -q {WORKFLOW}; git commit -qm Delete"),
        format!("git mv {WORKFLOW} ci.yml; git commit -qm Rename"),
        format!("chmod +x {WORKFLOW}; git commit -qam Mode"),
        "git mv .github other; ln -s other .github; put a 1".into(),
        "put .GitHub/workflows/new.yml evil".into(),
        format!("for n in $(seq 400); do echo $n > .a$n; done; put {WORKFLOW} evil"),
        "git checkout -q --orphan other; put a 1".into(),
    ] {
        let script = format!("git switch -q --detach origin/main; {change}; {PUSH}");
        checkout.is_refused("protected-file", &script);
    }
}

#[test]
fn a_pattern_applies_at_any_depth() {
    let world = World::new();
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['coding-agent']\nbranches = ['agent/*']\n\
        approval = 'skip'\nprotected_files = ['*.lock']",
    );
    let mut checkout = Checkout::of(world, "");
    checkout.run(&format!("put {WORKFLOW} fine; {PUSH}")).succeeds();
    checkout
        .is_refused("protected-file", &format!("put src/deep/a.lock 1; {PUSH}"))
        .complains("src/deep/a.lock");
}

#[test]
fn merging_or_rebasing_on_a_base_that_changed_one_works() {
    let mut checkout = Checkout::new(CODER);
    checkout.run(&format!("put a 0; {PUSH}")).succeeds();
    for (round, update) in ["merge --no-edit", "merge --no-edit", "rebase"].iter().enumerate() {
        colleague(&checkout.world, &format!("put {WORKFLOW} {round}; put b {round}; git push -q"));
        checkout
            .run(&format!("put a {round}{round}; git fetch -q; git {update} origin/main; {PUSH}"))
            .succeeds();
    }
}

#[test]
fn history_that_git_sends_again_is_not_new() {
    let world = World::new();
    colleague(&world, &format!("for n in $(seq 40); do put {WORKFLOW} $n; done; git push -q"));
    let mut checkout = Checkout::of(world, CODER);
    colleague(&checkout.world, "put later 1; git push -q");
    checkout.world.forget_requests();
    checkout.run(&format!("put a 1; {PUSH}")).succeeds();
    assert!(checkout.world.upstream_requests().len() < 20, "{:#?}", checkout.world.upstream_calls());
}

#[test]
fn a_branch_may_start_from_the_middle_of_any_other() {
    let world = World::new();
    colleague(&world, &format!("put {WORKFLOW} old; put a 1; put a 2; git push -q origin HEAD:release"));
    Checkout::of(world, CODER)
        .run(&format!("git switch -q --detach origin/release~; put b 1; {PUSH}"))
        .succeeds();
}

#[test]
fn a_merge_cannot_change_one_or_bring_an_old_one_back() {
    let world = World::new();
    colleague(
        &world,
        &format!("put {WORKFLOW} weak; git push -q origin HEAD:old; git revert --no-edit HEAD; git push -q"),
    );
    let mut checkout = Checkout::of(world, CODER);
    for parents in [
        "-p origin/main -p origin/old",
        "-p origin/old -p origin/main",
        "-p origin/main -p origin/old -p origin/old~",
    ] {
        let merge = format!("$(git commit-tree -m Merge {parents} origin/old^{{tree}})");
        checkout.is_refused("protected-file", &format!("git push origin {merge}:refs/heads/agent/x"));
    }
    let evil = format!(
        "git switch -q --detach origin/old; put a 1; git merge --no-commit origin/main; put {WORKFLOW} evil"
    );
    checkout.is_refused("protected-file", &format!("{evil}; {PUSH}"));
}

/// Builds a commit through the git data calls, which no ref points at yet.
fn build(agent: &mut Agent, parent: &Value, path: &str) -> Value {
    let mut create =
        |kind, body| agent.call("POST", &format!("/repos/acme/app/git/{kind}"), body).has_status(201).json();
    let entry = json!({ "path": path, "mode": "100644", "type": "blob", "content": "new" });
    let tree = create("trees", json!({ "base_tree": parent, "tree": [entry] }));
    create("commits", json!({ "message": "Build", "tree": tree["sha"], "parents": [parent] }))["sha"].clone()
}

const BUILDER: &str = "--allow git/create-tree --allow git/create-commit --allow git/create-ref \
    --allow git/update-ref --allow git/create-tag --allow git/push-tag --allow repos/merge";

#[test]
fn a_commit_built_through_the_api_is_judged_when_a_ref_takes_it() {
    let mut checkout = Checkout::new(&format!("{CODER} {BUILDER}"));
    let Checkout { agent, world } = &mut checkout;
    let main = agent.get("/repos/acme/app/git/ref/heads/main").json()["object"]["sha"].clone();
    let (good, bad) = (build(agent, &main, "a"), build(agent, &main, WORKFLOW));
    let on_bad = build(agent, &bad, "b");
    let tag = json!({ "tag": "v1", "message": "Release", "type": "commit", "object": on_bad });
    let tag = agent.call("POST", "/repos/acme/app/git/tags", tag).json()["sha"].clone();
    agent
        .call("POST", "/repos/acme/app/git/refs", json!({ "ref": "refs/heads/agent/x", "sha": good }))
        .has_status(201);

    world.forget_requests();
    for (method, path, body) in [
        ("POST", "git/refs", json!({ "ref": "refs/heads/agent/y", "sha": on_bad })),
        ("POST", "git/refs", json!({ "ref": "refs/tags/v1", "sha": tag })),
        ("PATCH", "git/refs/heads/agent/x", json!({ "sha": bad, "force": true })),
        ("POST", "merges", json!({ "base": "agent/x", "head": on_bad })),
    ] {
        agent
            .call(method, &format!("/repos/acme/app/{path}"), body)
            .is_refused("protected-file")
            .says(WORKFLOW);
    }
    world.upstream_saw_no_write();
    let fetch = format!("git fetch -q origin {on_bad}; git switch -q --detach FETCH_HEAD");
    checkout.is_refused("protected-file", &format!("{fetch}; put c 1; {PUSH}"));
}

#[test]
fn a_truncated_tree_refuses_the_push() {
    let mut checkout = Checkout::new(CODER);
    checkout
        .world
        .script(Script::on("GET /repos/acme/app/git/trees/*").json(json!({ "tree": [], "truncated": true })));
    checkout.is_refused("fact-unavailable", &format!("git rm -qr .github; git commit -qm Delete; {PUSH}"));
}
