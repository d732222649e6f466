//! The real gh, each command under the preset that is meant for it.

use sandbox_tests::{Agent, World};
use serde_json::{Value, json};

use super::{open_pull, scoped};

/// Runs each command in `acme/app`. It must succeed and show the text after `=>`.
#[track_caller]
fn works(agent: &mut Agent, commands: &str) {
    let mut failures = Vec::new();
    for line in commands.lines() {
        let (command, expected) = line.split_once(" => ").unwrap_or((line, ""));
        let outcome =
            agent.shell(&format!("export GH_REPO=acme/app; test -d app && cd app; ({command}) 2>&1"));
        if outcome.code != Some(0) || !outcome.stdout.contains(expected) {
            failures.push(format!("{line}\n{}", outcome.stdout));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn issues() {
    let world = World::new();
    let commands = "gh auth status => operator
        gh repo view acme/app => All about app
        gh issue list --limit 200 => Crash on start
        gh issue list --search Crash => Crash on start
        gh issue view 42 => Details: Crash on start
        gh issue create -t New -b Text -l bug -m v1 -a @me => issues/76
        gh issue list --label bug --milestone 1 => New
        gh issue create -t Child -b Text --parent 76 --blocked-by 42 --type Bug => issues/77
        gh issue view 77 --json parent,blockedBy => Crash on start
        gh issue comment 76 -b First => issuecomment
        gh issue comment 76 --edit-last -b Second
        gh issue view 76 --comments => Second
        gh issue comment 76 --delete-last --yes
        gh issue edit 76 -t Renamed --add-label question --remove-label bug --add-assignee reporter
        gh issue close 76 -c Done -r 'not planned'
        gh issue reopen 76
        gh issue close 77 --duplicate-of 42
        gh issue view 76 --json $(gh issue view 1 --json 2>&1 | tail -n +2 | xargs | tr ' ' ,) => Renamed
        gh label create docs
        gh label list => docs
        gh search issues Crash => Crash on start";
    works(&mut world.agent(&scoped("issue-triage")), commands);
    let issue = world.github("GET", "/repos/acme/app/issues/76", Value::Null);
    assert_eq!((&issue["state"], &issue["labels"][0]["name"]), (&json!("open"), &json!("question")));
    assert_eq!(issue["assignees"].as_array().unwrap().len(), 2);
}

#[test]
fn reviewing() {
    let world = World::new();
    open_pull(&world, "acme/app", "feature", "main");
    world.edit_model(|model| {
        model["repositories"][0]["collections"]["jobs"][0]["conclusion"] = "success".into()
    });
    let commands = "gh pr list => Fix the crash
        gh pr list --author operator => Fix the crash
        gh pr view 76 => Fix the crash
        gh pr view feature --json $(gh pr view 1 --json 2>&1 | tail -n +2 | xargs | tr ' ' ,) => Fix the crash
        gh pr diff 76 => +hi
        gh pr checks 76 => pass
        git init -q app && cd app && gh pr status => Fix the crash
        gh pr comment 76 -b Thanks => issuecomment
        gh pr review 76 --comment -b Hmm
        gh pr review 76 --approve
        gh pr edit 76 --add-reviewer reporter
        gh pr view 76 --json reviews,reviewRequests => APPROVED
        gh search prs crash";
    works(&mut world.agent(&scoped("code-review")), commands);
}

#[test]
fn coding() {
    let world = World::new();
    let commands = "gh repo clone acme/app
        env -u GH_REPO gh repo set-default acme/app
        git switch -c agent/x && echo 1 > a && git add a && git commit -m One && git push -u origin agent/x
        gh pr create --draft -t One -b Text => pull/76
        gh pr view => One
        gh pr edit -t Two
        gh pr ready
        gh pr ready --undo
        gh pr status => Two
        git switch main && git branch -D agent/x && gh pr checkout 76 && cat a => 1
        gh pr close 76
        gh pr reopen 76
        gh run rerun 1 --failed
        gh repo view --json name,parent,languages,issues,labels,milestones,latestRelease,licenseInfo => v1";
    works(&mut world.agent(&scoped("coding-agent")), commands);
}

#[test]
fn authoring() {
    let world = World::new();
    open_pull(&world, "acme/app", "agent/x", "main");
    world.github("PUT", "/repos/acme/app/contents/later", json!({ "message": "Later", "content": "aGkK" }));
    let commands = "gh pr update-branch 76
        gh pr view 76 => Fix the crash
        gh pr close 76
        gh pr create -H agent/x -B main -t Again -b Text => pull/77";
    works(&mut world.agent(&scoped("pr-author")), commands);
    world.github("GET", "/repos/acme/app/contents/later?ref=agent/x", Value::Null);
}

#[test]
fn maintaining() {
    let world = World::new();
    open_pull(&world, "acme/app", "agent/x", "agent/base");
    world.edit_model(|model| {
        model["repositories"][0]["collections"]["pulls"][0]["mergeable_state"] = "blocked".into()
    });
    let commands = "gh pr create -H agent/base -B main -t More -b Text -l bug -a @me -r reporter => pull/77
        gh pr edit 77 --add-label question --remove-label bug --remove-assignee @me -m v1
        gh pr merge 76 --auto --squash
        gh pr view 76 --json autoMergeRequest => SQUASH
        gh pr merge 76 --disable-auto
        gh pr merge 76 --admin --merge --delete-branch
        gh pr view 76 --json state => MERGED
        gh discussion list => Ideas for acme/app
        gh discussion comment 900 -b Mine
        gh discussion view 900 --comments => Mine";
    works(&mut world.agent(&scoped("maintainer")), commands);
}

#[test]
fn releases_and_runs() {
    let world = World::new();
    let releasing = "gh release list => First
        gh release view => Notes
        gh release view v1 => Notes
        echo 1 > asset.txt && gh release create v2 asset.txt -n Second => v2
        gh api -X DELETE repos/acme/app/releases/1 && gh release create v2 --verify-tag -n Again => v2";
    works(&mut world.agent(&scoped("release-manager")), releasing);
    let operating = "gh run list => Build
        gh run view 1 => CI
        gh run view 1 --log => Log of job 1
        gh run rerun 1 --failed
        gh workflow run ci.yml";
    works(&mut world.agent(&scoped("ci-ops")), operating);
}

#[test]
fn some_commands_need_no_graphql() {
    let world = World::new();
    let commands = "gh run list => Build
        gh run view 1 --log => Log of job 1
        gh run rerun 1 --failed
        gh workflow run ci.yml --ref main
        gh label create docs
        gh release create v2 -n Second => v2";
    works(&mut world.agent("--repo acme/app --preset maintainer --approval skip"), commands);
}

#[test]
fn a_refusal_is_printed_as_our_message() {
    let world = World::new();
    let mut agent = world.agent(&scoped("read-only"));
    for command in ["issue close 42", "issue comment 42 -b Hello", "issue create -t New -b Text"] {
        let outcome = agent.shell(&format!("gh {command} -R acme/app")).exits(1);
        outcome.complains("GraphQL: The sandbox refused this call (no-rule)").never_shows("\\\"");
    }
    agent.shell("gh api -X HEAD repos/rival/vault").exits(1).complains("HTTP 403");
    agent.shell("gh issue list -R rival/vault").exits(1).complains("outside this agent's repositories");
    world.upstream_saw_no_write();
}

#[test]
fn an_update_that_changes_nothing_asks_nobody() {
    let world = World::new();
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['issue-triage']\ngraphql = 'scoped'\n\
        approval = { default = 'ask', 'issues/add-assignees' = 'skip', 'issues/add-labels' = 'skip' }",
    );
    world.run("", "gh issue edit 42 -R acme/app --add-assignee reporter --add-label bug").succeeds();
    assert_eq!(world.upstream_writes().len(), 2);
}
