//! Approvals, dry runs, deferred writes and the cap apply to mutations.

use sandbox_tests::World;
use serde_json::Value;

const TRIAGE: &str = "--repo acme/app --preset issue-triage --graphql scoped";
const CREATE: &str = "gh issue create -R acme/app -t Leak -b Details -l bug -a reporter";

#[test]
fn a_person_sees_what_a_mutation_does_and_clears_it() {
    let world = World::new();
    let comment = "gh issue comment 42 -R acme/app -b 'Fixed in v2'";
    world.run(TRIAGE, comment).fails().complains("(approval-pending)");
    world.upstream_saw_no_write();
    let pending = world.sandbox("approvals list --json").output().json();
    assert_eq!([&pending["operation"], &pending["repository"]], ["issues/create-comment", "acme/app"]);
    assert_eq!(pending["input"]["body"], "Fixed in v2");
    world.sandbox("approvals list").output().prints("Crash on start");
    world.sandbox("approvals approve").arg(pending["id"].as_str().unwrap()).output().succeeds();
    world.run(TRIAGE, comment).succeeds();
    assert_eq!(world.upstream_writes().len(), 1);
}

#[test]
fn gh_carries_on_through_a_dry_run() {
    let world = World::new();
    let script = format!("{CREATE}; gh issue close 42 -R acme/app -c Done");
    world.run(&format!("{TRIAGE} --dry-run"), &script).succeeds().prints("https://github.com/acme/app/issues/");
    world.upstream_saw_no_write();
    assert_eq!(world.receipts().iter().filter(|receipt| receipt["decision"] == "dry-run").count(), 4);
}

#[test]
fn a_deferred_mutation_is_applied_with_the_real_id() {
    let world = World::new();
    world.policy("[agents.a]\nrepos = ['acme/app']\npresets = ['issue-triage']\ngraphql = 'scoped'\napproval = 'skip'");
    world.run("--defer ../writes.bundle", CREATE).succeeds();
    world.upstream_saw_no_write();
    world.sandbox("apply ../writes.bundle").output().succeeds();
    let issue = world.github("GET", "/repos/acme/app/issues/76", Value::Null);
    assert_eq!([&issue["title"], &issue["assignees"][0]["login"]], ["Leak", "reporter"]);
}

#[test]
fn queries_count_towards_the_cap() {
    let world = World::new();
    world.policy("[agents.a]\nrepos = ['acme/app']\npresets = ['read-only']\ngraphql = 'scoped'\ncalls_per_hour = 2");
    world.run("", "for n in 1 2 3; do gh issue list -R acme/app; done").fails().complains("(cap)");
    assert_eq!(world.upstream_requests().len(), 2);
}
