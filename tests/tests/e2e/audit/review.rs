//! Policies under review: `policy check` and `policy test`.

use sandbox_tests::World;

use crate::receipts::triage;

const TRIAGE: &str = "[agents.bot]\nrepos = ['acme/app']\npresets = ['issue-triage']\n";

#[test]
fn check_warns_of_risk_and_strict_fails_on_it() {
    let world = World::new();
    world.policy(TRIAGE);
    world.sandbox("policy check --strict").output().succeeds().prints("0 warnings");
    world.policy(
        "[agents.bot]\nrepos = ['*/*']\nallow = ['repos/delete']\napproval = 'skip'\nread = ['~/.ssh']",
    );
    let checked = world.sandbox("policy check").output().succeeds().prints("4 warnings");
    checked.complains("*/*").complains("`skip` for repos/delete").complains("~/.ssh");
    world.sandbox("policy check --strict").output().exits(1);
    world.policy(&format!("{TRIAGE}[approvals]\napprovers = ['ada']"));
    world.sandbox("policy check").output().fails().complains("approvers: not a public key");
}

#[test]
fn against_sees_a_write_that_would_now_ask() {
    let world = World::new();
    let log = triage(&world);
    let check = |flags: &str| world.sandbox(&format!("policy check {flags} --against")).arg(&log).output();
    world.policy(&format!("{TRIAGE}approval = 'skip'"));
    check("--strict").succeeds().prints("for 0 of 3 calls");
    world.policy(TRIAGE);
    let change = check("--json").succeeds().json();
    assert_eq!(
        [&change["was"], &change["now"], &change["operation"]],
        ["allow", "ask", "issues/create-comment"]
    );
    check("--strict").exits(1);
}

#[test]
fn a_file_of_tests_holds_a_policy_to_its_verdicts() {
    let world = World::new();
    world.policy(TRIAGE);
    let tests = "[[test]]\nrequest = 'GET /repos/acme/app/issues/1'\nexpect = 'allow'\n\
        [[test]]\nrequest = 'post /repos/acme/app/issues/1/comments'\nbody = { body = 'Hi' }\nexpect = 'Ask'\n\
        [[test]]\nagent = 'bot'\nrequest = 'GET /repos/rival/vault'\nexpect = 'refuse'\nreason = 'repository'\n";
    let test = |text: &str, flags: &str| {
        world.write("tests.toml", text);
        world.sandbox(&format!("policy test tests.toml {flags}")).output()
    };
    test(tests, "").succeeds().prints("3 tests, 0 failed");
    test(&format!("\u{feff}{}", tests.replace('\n', "\r\n")), "").succeeds();
    test(tests, "--approval skip")
        .exits(1)
        .prints("tests.toml:4: post")
        .prints("got allow")
        .prints("1 failed");
    test(&tests.replace("'repository'", "'denied'"), "").exits(1).prints("got refuse (repository)");
    test(&tests.replace("'allow'", "'alow'"), "").fails().complains("tests.toml:1: `expect` must be");
    test(&tests.replace("reason", "reasn"), "").fails().complains("reasn");
    test("", "").fails().complains("no test");
    world.upstream_saw_nothing();
}
