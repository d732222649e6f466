use super::*;
use crate::call::{
    Body, Effect, Fact, History, Need, Pin, Place, PullRequest, Reason, RefName, Request, Tip,
};
use crate::{Additions, Operation, Policy, Route};

fn policy(settings: &str) -> InForce {
    let policy = Policy::parse("p", format!("[agents.a]\n{settings}"), &Additions::default()).unwrap();
    InForce::only(policy.agents["a"].clone())
}

fn call(request: &str) -> Call {
    let (method, path) = request.split_once(' ').unwrap();
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let place = match segments[..] {
        ["repos", owner, name, ..] => Place::Repository(Repository::new(owner, name).unwrap()),
        _ => Place::Account,
    };
    let action = match Route::find(method, &segments) {
        Some(route) => Action::new(route.operation, place),
        None => Action::uncatalogued(place),
    };
    let request = Request {
        method: method.parse().unwrap(),
        host: "api.github.com".into(),
        path_and_query: path.parse().unwrap(),
        headers: Default::default(),
        body: Body::Empty,
    };
    Call { path: Some(path.into()), ..Call::new(request, Protocol::Rest, vec![action]) }
}

/// The verdict in a word, with every fact answered: pull requests go from `agent/x` to `main`.
fn verdict(policy: &InForce, call: Call) -> String {
    let (call, mut facts) = (Arc::new(call), Facts::default());
    loop {
        let needs = match judge(policy, &call, &facts, None) {
            Verdict::Refuse(refusal) => return refusal.reason.to_string(),
            Verdict::Ask(ask) => return format!("{:?}", ask.mode),
            Verdict::Permit(permit) => {
                return String::from_utf8_lossy(permit.request().body.in_memory().unwrap()).into_owned()
                    + "permit";
            }
            Verdict::Need(needs) => needs,
        };
        for need in needs {
            let fact = match need {
                Need::PullRequest(..) => Fact::PullRequest(PullRequest {
                    base: "main".into(),
                    head: "agent/x".into(),
                    head_commit: "abc".into(),
                    head_repository: None,
                    merges_automatically: false,
                    is_stacked: false,
                }),
                _ => Fact::History(History::default()),
            };
            facts.insert(need, fact);
        }
    }
}

#[test]
fn rules_admit_what_they_name_and_no_more() {
    let policy = policy(
        "repos = ['acme/*']\nallow = ['GET /repos/ACME/*/labels', 'GET /repos/acme/app/**', 'pulls/*', 'issues/create']\n\
         deny = ['GET /repos/acme/app/contents/private/**']",
    );
    for (request, expected) in [
        ("GET /repos/Acme/Docs/labels", "permit"),
        ("HEAD /repos/acme/docs/labels", "permit"),
        ("GET /repos/acme/docs/labels/bug", "no-rule"),
        ("GET /repos/acme/app/uncatalogued", "permit"),
        ("GET /repos/acme/app/hooks", "no-rule"),
        ("HEAD /repos/acme/app/contents/private/a/b", "denied"),
        ("GET /repos/acme/docs/pulls", "permit"),
        ("POST /repos/acme/docs/pulls", "no-rule"),
        ("POST /repos/acme/docs/issues", "Ask"),
        ("GET /repos/rival/vault/pulls", "repository"),
        ("POST /repos/acme/app/actions/runners/registration-token", "denied"),
    ] {
        assert_eq!(verdict(&policy, call(request)), expected, "{request}");
    }
}

#[test]
fn a_write_with_no_repository_needs_a_rule_of_its_own() {
    let preset = "repos = ['a/b']\npresets = ['maintainer']\n";
    assert_eq!(verdict(&policy(preset), call("POST /gists")), "no-rule");
    for rule in ["gists/create", "POST /gists"] {
        assert_eq!(verdict(&policy(&format!("{preset}allow = ['{rule}']")), call("POST /gists")), "Ask");
    }
}

#[test]
fn modes_follow_operation_risk_and_repository() {
    let policy = policy(
        "repos = ['*/*']\nallow = ['issues/create', 'issues/create-comment', 'issues/lock']\n\
         approval = { default = [{ mode = 'skip', repos = ['acme/*'] }, 'auto'], 'issues/lock' = 'once' }",
    );
    for (request, expected) in [
        ("POST /repos/acme/app/issues", "permit"),
        ("POST /repos/else/app/issues", "Ask"),
        ("POST /repos/else/app/issues/1/comments", "Auto"),
        ("PUT /repos/acme/app/issues/1/lock", "Once"),
    ] {
        assert_eq!(verdict(&policy, call(request)), expected, "{request}");
    }
}

#[test]
fn a_path_rule_does_not_admit_the_force_push_that_its_call_implies() {
    let mut forced = call("PATCH /repos/a/b/git/refs/x");
    forced.actions[0].effects =
        vec![Effect::Point { name: RefName::branch("x").unwrap(), from: Tip::Forced, to: "abc".into() }];
    let base = "repos = ['a/b']\nbranches = ['*']\napproval = 'skip'\nallow = ['PATCH /repos/a/b/git/refs/*'";
    assert_eq!(verdict(&policy(&format!("{base}]")), forced.clone()), "no-rule");
    assert_eq!(verdict(&policy(&format!("{base}, 'git/force-push']")), forced), "permit");
}

#[test]
fn a_merge_checks_the_base_and_pins_the_head() {
    let mut merge = call("PUT /repos/a/b/pulls/1/merge");
    merge.actions[0].effects = vec![Effect::Merge { pull: 1, pin: Pin::Member("sha") }];
    let with = |branch| {
        policy(&format!(
            "repos = ['a/b']\nallow = ['pulls/merge']\napproval = 'skip'\nbranches = ['{branch}']"
        ))
    };
    assert_eq!(verdict(&with("agent/*"), merge.clone()), Reason::Branch.as_str());
    assert_eq!(verdict(&with("main"), merge), r#"{"sha":"abc"}permit"#);
}

#[test]
fn denying_a_part_stops_the_whole() {
    let mut closing = call("PATCH /repos/a/b/issues/1");
    closing.actions.push(closing.actions[0].implying(Operation::named("issues/close")));
    let base = "repos = ['a/b']\nallow = ['issues/update']\napproval = 'skip'\n";
    assert_eq!(verdict(&policy(base), closing.clone()), "permit");
    assert_eq!(verdict(&policy(&format!("{base}deny = ['issues/close']")), closing), "denied");
}

#[test]
fn an_exposed_policy_can_only_narrow() {
    let widened = InForce { starting: Some(policy("").current), ..policy("allow = ['GET /user']") };
    assert_eq!(verdict(&widened, call("GET /user")), "no-rule");
}

#[test]
fn denying_a_whole_repository_by_path_stops_git_and_searches_too() {
    let policy = policy(
        "repos = ['a/*']\npresets = ['read-only']\ndeny = ['GET /repos/a/secret/**', 'GET /repos/a/b/issues/*']",
    );
    for (name, expected) in [("secret", "denied"), ("b", "permit")] {
        let repository = Repository::new("a", name).unwrap();
        assert_eq!(policy.covers(&repository), name == "b");
        let actions = vec![Action::new(Operation::named("git/fetch"), Place::Repository(repository))];
        assert_eq!(verdict(&policy, Call { path: None, actions, ..call("GET /") }), expected);
    }
}

#[test]
fn an_owners_id_does_not_evade_a_denial_by_name() {
    let by_id = Call { path: Some("/organizations/7/members".into()), ..call("GET /orgs/acme/members") };
    assert_eq!(verdict(&policy("allow = ['GET /**']\ndeny = ['GET /orgs/acme/**']"), by_id), "denied");
}

#[test]
fn an_agent_that_can_merge_in_the_background_cannot_retarget_out_of_its_branches() {
    let mut update = call("PATCH /repos/a/b/pulls/1");
    update.actions[0].effects = vec![Effect::Retarget { pull: 1, base: RefName::branch("main").unwrap() }];
    let base = "repos = ['a/b']\napproval = 'skip'\nallow = ['pulls/update'";
    assert_eq!(verdict(&policy(&format!("{base}]")), update.clone()), "permit");
    assert_eq!(verdict(&policy(&format!("{base}, 'pulls/merge-async']")), update), "branch");
}
