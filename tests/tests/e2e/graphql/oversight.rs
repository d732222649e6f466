//! Dry runs and the cap apply to GraphQL.

use sandbox_tests::World;

const TRIAGE: &str = "--repo acme/app --preset issue-triage --graphql scoped";
const CREATE: &str = "gh issue create -R acme/app -t Leak -b Details -l bug -a reporter";

#[test]
fn gh_carries_on_through_a_dry_run() {
    let world = World::new();
    let script = format!("{CREATE}; gh issue close 42 -R acme/app -c Done");
    world
        .run(&format!("{TRIAGE} --dry-run"), &script)
        .succeeds()
        .prints("https://github.com/acme/app/issues/");
    world.upstream_saw_no_write();
    assert_eq!(world.receipts().iter().filter(|receipt| receipt["decision"] == "dry-run").count(), 4);
}

#[test]
fn queries_count_towards_the_cap() {
    let world = World::new();
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['read-only']\ngraphql = 'scoped'\ncalls_per_hour = 2",
    );
    world.run("", "for n in 1 2 3; do gh issue list -R acme/app; done").fails().complains("(cap)");
    assert_eq!(world.upstream_requests().len(), 2);
}
