use super::*;

fn parse(text: &str) -> Result<Policy, Problem> {
    Policy::parse("policy.toml", text.to_owned(), &Additions::default())
}

#[test]
fn each_mistake_names_its_line_and_its_fix() {
    for (line, expected) in [
        ("alow = []", "did you mean `allow`?"),
        ("allow = ['issues/craete']", "did you mean `issues/create`?"),
        ("presets = ['triage']", "did you mean `issue-triage`?"),
        ("presets = ['read-only']", "need repositories"),
        ("allow = ['/user']", "write `GET /user`"),
        ("allow = ['POST /repos/a/b/**']", "only reads"),
        ("allow = ['POST /repos/a/b/*']", "may end in `*` only"),
        ("allow = ['GET /user?x=1']", "leave out the query"),
        ("hosts = ['*']", "only stand before a domain"),
        ("repos = []", "is empty"),
        ("approval = 'never'", "ask, once, auto, skip"),
        ("approval = { 'issues/get' = 'ask' }", "only reads"),
        ("approval_wait = 5", "with its unit"),
        ("calls_per_hour = -1", "whole number"),
        ("allow = ['GET /user'", "not valid TOML"),
    ] {
        let problem = parse(&format!("[agents.a]\n{line}")).unwrap_err();
        let message = problem.to_string();
        assert!(message.starts_with("policy.toml:2: ") && message.contains(expected), "{message}");
        assert!(format!("{problem:#}").contains(line));
    }
}

#[test]
fn a_token_written_into_the_file_is_not_shown() {
    let message = format!("{:#}", parse("[github]\ntoken = 'hunter2'").unwrap_err());
    assert!(message.contains("policy.toml:2") && !message.contains("hunter2"), "{message}");
}

#[test]
fn a_file_as_editors_save_it_means_the_same() {
    let clean = "[agents.a]\nrepos = ['acme/app']\npresets = ['read-only']\napproval = 'skip'\n";
    let saved = "\u{feff}[agents.a]\r\nrepos = 'https://github.com/Acme/App.git'\r\npresets = ['Read-Only']\r\napproval = 'SKIP'";
    assert_eq!(parse(saved).unwrap().agents["a"].effective(), parse(clean).unwrap().agents["a"].effective());
}

#[test]
fn every_preset_loads_and_admits_the_first_reads() {
    for preset in crate::Preset::ALL {
        let policy = parse(&format!("[agents.a]\nrepos = ['a/b']\npresets = ['{}']", preset.name)).unwrap();
        let operations = policy.agents["a"].rules.operations();
        assert!(operations.contains(&crate::Operation::named("rate-limit/get")));
        let only_reads = matches!(preset.name, "read-only" | "repo-explorer");
        assert_eq!(operations.iter().all(|operation| !operation.is_write()), only_reads, "{}", preset.name);
    }
}

#[test]
fn rules_that_cannot_match_are_found() {
    let rules = "'GET /repos/a/b/isues', 'GET /repos/c/d/issues', 'DELETE /repos/a/*', 'issues/lock', \
        'issues/create*', 'apps/reset-token', 'pulls/mark-ready', 'POST /graphql', 'GET /repos/a/*/issues', 'git/*'";
    let policy =
        parse(&format!("[agents.a]\nrepos = ['a/b']\ndeny = ['issues/lock']\nallow = [{rules}]")).unwrap();
    let dead = policy.agents["a"].dead_rules();
    assert_eq!(dead.len(), 8, "{dead:#?}");
}
