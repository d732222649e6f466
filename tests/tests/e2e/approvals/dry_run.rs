//! `--dry-run`.

use nix::sys::signal::Signal;

use super::*;

#[test]
fn reads_are_real_writes_are_answered_and_the_run_ends_with_a_summary() {
    let world = world_with("approval = { 'issues/add-labels' = 'skip', 'issues/create-comment' = 'once' }");
    let mut agent = world.agent("--dry-run");
    agent.get("/repos/acme/app/issues/42").says("Crash on start");
    let reply = comment(&mut agent, "Hello").has_status(201).json();
    assert_eq!((&reply["dryRun"], &reply["tool"]), (&json!(true), &json!("issues/create-comment")));
    assert_eq!((&reply["input"]["body"], &reply["approval"]["required"]), (&json!("Hello"), &json!(true)));
    assert!(reply["approval"]["reason"].is_string() && reply["message"].is_string());
    assert_eq!(comment(&mut agent, "Again").json()["approval"]["required"], false);
    agent.call("POST", "/repos/acme/app/issues/42/labels", json!(["bug"])).says(r#""required":false"#);
    agent.shell(&format!("{COMMIT}; git push -u origin HEAD")).succeeds();

    let end = agent.finish().succeeds().complains("would have sent 4 writes and asked 2 times");
    end.complains("[asks] Comment on acme/app#42").complains("[asks] Push agent/fix to acme/app");
    world.upstream_saw_no_write();
    assert_eq!(waiting(&world), [Value::Null; 0]);
    let unsent: Vec<_> = world.receipts().into_iter().filter(|it| it["decision"] == "dry-run").collect();
    assert_eq!((unsent.len(), &unsent[0]["input"]["body"]), (4, &json!("Hello")));
}

#[test]
fn guardrails_still_refuse_merges_too() {
    let world = world_with("");
    let mut agent = world.agent("--dry-run");
    agent.shell(&format!("{COMMIT}; git push origin HEAD:main")).fails().complains("main");
    comment(&mut agent, concat!("ghp_", "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5")).is_refused("secret");
    let pull = json!({ "title": "Fix", "head": "agent/fix", "base": "main" });
    let number = agent.call("POST", "/repos/acme/app/pulls", pull).json()["number"].take();
    agent.call("PUT", &format!("/repos/acme/app/pulls/{number}/merge"), json!({})).is_refused("branch");
    agent.finish().complains("would have sent 1 write");
    world.upstream_saw_no_write();
}

#[test]
fn pygithub_carries_on_with_the_objects_that_it_believes_it_made() {
    let world = world_with("allow = ['repos/upload-release-asset', 'repos/create-dispatch-event']");
    let script = format!(
        "{PYGITHUB}issue = app.create_issue('New', labels=['bug'])\n\
         issue.create_comment('Hello').edit('Hello again')\n\
         issue.edit(state='closed')\n\
         again = app.get_issue(issue.number)\n\
         print(again.title, again.state, again.labels[0].name, list(again.get_comments()))\n\
         assert app.create_repository_dispatch('build')\n\
         release = app.create_git_release('v1', 'One', 'Notes', draft=True)\n\
         print(release.upload_asset('/etc/passwd').name)"
    );
    world
        .inside("--dry-run")
        .args(["python3", "-c", &script])
        .output()
        .succeeds()
        .prints("New closed bug []\npasswd");
    world.upstream_saw_no_write();
}

#[test]
fn a_commit_built_from_placeholders_still_meets_the_protected_files() {
    let world =
        world_with("allow = ['git/get-commit', 'git/create-blob', 'git/create-tree', 'git/create-commit']");
    let build = |path: &str| {
        let script = format!(
            "{PYGITHUB}main = app.get_git_commit(app.get_branch('main').commit.sha)\n\
             entry = github.InputGitTreeElement('{path}', '100644', 'blob', sha=app.create_git_blob('x', 'utf-8').sha)\n\
             commit = app.create_git_commit('Add', app.create_git_tree([entry], main.tree), [main])\n\
             app.create_git_ref('refs/heads/agent/new', commit.sha)"
        );
        world.inside("--dry-run").args(["python3", "-c", &script]).output()
    };
    build("notes.txt").succeeds().complains("would have sent 4 writes");
    build(".github/workflows/new.yml").fails().complains("protected-file");
    world.upstream_saw_no_write();
}

#[test]
fn a_gateway_does_dry_runs_too_and_its_objects_point_back_at_it() {
    let world = world_with("");
    let gateway = start_gateway(world.sandbox("serve --dry-run"));
    let reply = comment_at_gateway(&world, "bot", "Hello").prints(r#""dryRun":true"#);
    reply.prints(&format!(r#""url":"http://{GATEWAY}/"#));
    gateway.signal(Signal::SIGTERM);
    gateway.finish().succeeds().complains("would have sent 1 write");
    world.upstream_saw_no_write();
}

#[test]
fn a_flood_of_dry_run_writes_is_paced() {
    let world = world_with("");
    let mut agent = world.agent("--dry-run");
    let mut open = || agent.call("POST", "/repos/acme/app/issues", json!({ "title": "Again" }));
    let taken = (0..2000).take_while(|_| open().header("x-sandbox-refusal") != Some("busy")).count();
    assert!((1000..2000).contains(&taken), "{taken}");
    agent.finish().complains("more, which the receipts list");
}
