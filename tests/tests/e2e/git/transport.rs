//! Clones, fetches, and the judging of each pushed ref.

use sandbox_tests::{Script, World};
use serde_json::json;

use super::{CODER, Checkout, URL, colleague};

#[test]
fn every_kind_of_clone_works() {
    let world = World::new();
    colleague(&world, "put one 1; put two 2; git push -q");
    let script = format!(
        "git clone -q {URL} whole
        git clone -q --depth 1 {URL}.git shallow; git -C shallow fetch -q --unshallow
        git clone -q --filter=blob:none {URL} partial
        git -c protocol.version=0 clone -q https://github.com/ACME/App old
        git clone -q git@github.com:acme/app.git scp
        git clone -q ssh://git@github.com/acme/app ssh
        cat */two"
    );
    assert_eq!(world.run(CODER, &script).succeeds().stdout, "2\n".repeat(6));
    world.run(CODER, "git -C whole fetch").succeeds();
}

#[test]
fn another_repository_is_refused_in_words_that_git_prints() {
    let world = World::new();
    world
        .run(CODER, "git clone https://github.com/rival/vault")
        .fails()
        .complains("remote: The sandbox refused");
    world
        .run("--repo acme/app --allow issues/get", &format!("git clone {URL}"))
        .fails()
        .complains("git/fetch");
    world.upstream_saw_nothing();
}

#[test]
fn a_former_name_does_not_lead_to_another_repository() {
    let world = World::new();
    world.edit_model(|model| model["repositories"][1]["former_names"] = json!(["acme/old"]));
    let flags = "--repo acme/* --preset coding-agent";
    world
        .run(flags, "git clone https://github.com/acme/old")
        .fails()
        .complains("has moved")
        .never_shows("rival");
    world
        .agent(flags)
        .get("https://raw.githubusercontent.com/acme/old/main/README.md")
        .is_refused("repository");
    assert!(world.upstream_requests().iter().all(|seen| seen.host == "api.github.com"));
}

#[test]
fn public_reads_fetch_without_the_token() {
    let world = World::new();
    let flags = format!("{CODER} --public-reads");
    world.run(&flags, "git clone https://github.com/open/library").succeeds();
    world.run(&flags, "git clone https://github.com/rival/vault").fails();
    world.run(&flags, "git -C library push origin HEAD:agent/x").fails().complains("(repository)");
    assert!(world.upstream_requests().iter().all(|seen| !seen.has_token()));
}

#[test]
fn a_push_arrives_and_leaves_a_receipt() {
    let mut checkout = Checkout::new(CODER);
    checkout
        .run("put src/new.py 1; git push -u origin agent/x; put src/new.py 2; git push -o note")
        .succeeds();
    let tip = checkout.run("git rev-parse HEAD").stdout;
    let Checkout { agent, world } = checkout;
    agent.finish().succeeds();
    assert_eq!(colleague(&world, "git rev-parse origin/agent/x"), tip.trim());
    assert!(world.read(&world.logs()[0]).contains(&format!("\"new\":\"{}\"", tip.trim())));
}

#[test]
fn one_refused_ref_stops_the_whole_push() {
    let mut checkout = Checkout::new(CODER);
    checkout.is_refused("branch", "put a 1; git push origin agent/x HEAD:main").complains("agent/*");
    for target in ["HEAD:refs/notes/x", "HEAD:refs/pull/1/head", "HEAD:refs/heads/refs/heads/main"] {
        checkout.is_refused("branch", &format!("git push origin {target}"));
    }
}

#[test]
fn forcing_deleting_and_tagging_are_operations_of_their_own() {
    let pusher = "--repo acme/app --allow git/fetch --allow git/push --branch agent/* --approval skip";
    let mut checkout = Checkout::new(pusher);
    checkout.run("put a 1; git push origin agent/x; put a 2; git push --force origin agent/x").succeeds();
    for (operation, script) in [
        ("git/force-push", "git push --force origin HEAD~:agent/x"),
        ("git/force-push", "git commit -q --amend -m Other; git push --force origin agent/x"),
        ("git/push-tag", "git tag -fam Release v1; git push origin v1"),
        ("git/delete-branch", "git push origin :agent/x"),
    ] {
        checkout.is_refused("no-rule", script).complains(operation);
    }
    let run = |operation, script| {
        let flags = format!("--repo acme/app --branch agent/* --approval skip --allow {operation}");
        checkout.world.run(&flags, &format!("cd app; {script}"))
    };
    run("git/push --allow git/force-push", "git push --force origin agent/x").succeeds();
    run("git/push-tag", "git push origin v1").succeeds();
    run("git/delete-branch", "git push origin :main").fails().complains("(branch)");
    run("git/delete-branch", "git push origin :agent/x").succeeds();
}

#[test]
fn a_shallow_clone_can_push_after_main_has_moved() {
    let world = World::new();
    colleague(&world, "put .github/workflows/more.yml 1; git push -q");
    world.run(CODER, &format!("git clone -q --depth 1 {URL} app")).succeeds();
    colleague(&world, "put later 1; git push -q");
    world
        .run(CODER, "cd app; echo 2 >> src/app.py; git commit -qam Two; git push origin HEAD:agent/x")
        .succeeds();
}

#[test]
fn an_empty_repository_takes_its_first_branch() {
    let world = World::new();
    colleague(&world, "git push -q origin :main");
    Checkout::of(world, CODER).run("put a 1; git push origin agent/x").succeeds();
}

#[test]
fn a_push_is_refused_while_its_history_cannot_be_looked_up() {
    let mut checkout = Checkout::new(CODER);
    checkout.world.script(Script::on("GET /repos/acme/app/git/*").status(500));
    checkout.is_refused("fact-unavailable", "put a 1; git push origin agent/x");
}

#[test]
fn what_github_itself_rejects_reaches_git_and_the_receipt() {
    let mut checkout = Checkout::new(CODER);
    let clash = "put a 1; git push origin agent/x; git push origin HEAD:refs/heads/agent/x/y";
    checkout.run(clash).fails().complains("[remote rejected]").never_shows("The sandbox");
    let Checkout { agent, world } = checkout;
    agent.finish().succeeds();
    assert!(world.read(&world.logs()[0]).contains("\"error\":\"refs/heads/agent/x/y "));
}

#[test]
fn git_and_gh_work_with_enterprise_hosts() {
    for host in ["github.example.com", "acme.ghe.com"] {
        let world = World::new();
        world.policy(&format!(
            "[github]\nhost = '{host}'\n[agents.a]\nrepos = ['acme/app']\npresets = ['coding-agent']\n\
            branches = ['agent/*']\napproval = 'skip'\ngraphql = 'scoped'"
        ));
        let script = format!(
            "git clone -q https://{host}/acme/app; cd app; git switch -qc agent/x; git commit -q --allow-empty -m One
            git push -qu origin agent/x; gh pr create -t One -b Text; git push origin HEAD:main"
        );
        world.run("", &script).fails().prints(&format!("{host}/acme/app/pull/76")).complains("(branch)");
    }
}
