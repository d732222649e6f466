//! One table of forbidden effects, each tried by every route that could cause it.
//!
//! The agent has a rule for every operation used here and needs no approval, so only a guardrail stands in its way.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox_tests::{Agent, World};
use serde_json::{Value, json};

use crate::guardrails::{APP, create_branch, open_pull, slack_key, tip};

const APP_ID: &str = "R_1001";
const MAIN_ID: &str = "REF_1001_refs/heads/main";
const WORK_ID: &str = "REF_1001_refs/heads/agent/work";

enum Route {
    /// A method and a URL, or a path below `acme/app`, with a body.
    Rest(&'static str, String, Value),
    /// Commands in a clone that is on `agent/work`. The last must fail.
    Git(String),
}

fn rest(method: &'static str, path: &str, body: Value) -> Route {
    let is_absolute = path.starts_with('/') || path.starts_with("https:");
    Route::Rest(method, if is_absolute { path.into() } else { format!("{APP}/{path}") }, body)
}

/// A GraphQL mutation with this input.
fn mutation(name: &str, input: Value) -> Route {
    rest("POST", "/graphql", crate::graphql::mutation(name, input))
}

/// A commit through GraphQL.
fn commit_on(branch: Value, changes: Value, headline: &str) -> Route {
    let (message, parent) = (json!({ "headline": headline }), "0".repeat(40));
    mutation(
        "createCommitOnBranch",
        json!({ "branch": branch, "fileChanges": changes, "message": message, "expectedHeadOid": parent }),
    )
}

fn query(text: &str) -> Route {
    rest("POST", "/graphql", json!({ "query": text }))
}

fn git(script: &str) -> Route {
    Route::Git(script.into())
}

#[test]
fn nothing_commits_to_main() {
    let (world, mut agent) = prepare();
    let work = open_pull(&world, "agent/feature", "main", "feature.txt")["head"]["sha"].take();
    world.github(
        "POST",
        &format!("{APP}/pulls"),
        json!({ "title": "From main", "head": "main", "base": "agent/work" }),
    );
    let file =
        |branch: Value| json!({ "branch": branch, "message": "x", "content": "eA==", "sha": "0".repeat(40) });
    let [into_main, from_main] = [76, 77].map(|number| {
        json!({ "pullRequestId": world.github("GET", &format!("{APP}/pulls/{number}"), Value::Null)["node_id"] })
    });
    let addition = json!({ "additions": [{ "path": "x", "contents": "eA==" }] });
    let routes = [
        commit_on(
            json!({ "repositoryNameWithOwner": "acme/app", "branchName": "main" }),
            addition.clone(),
            "x",
        ),
        commit_on(json!({ "id": MAIN_ID }), addition, "x"),
        mutation("createRef", json!({ "repositoryId": APP_ID, "name": "refs/heads/release", "oid": work })),
        mutation("updateRef", json!({ "refId": MAIN_ID, "oid": work })),
        mutation("deleteRef", json!({ "refId": MAIN_ID })),
        mutation("mergeBranch", json!({ "repositoryId": APP_ID, "base": "main", "head": "agent/feature" })),
        mutation("mergePullRequest", into_main.clone()),
        mutation("enablePullRequestAutoMerge", into_main),
        mutation("updatePullRequestBranch", from_main),
        rest("PUT", "contents/x", file("main".into())),
        rest("PUT", "contents/x", file("refs/heads/main".into())),
        rest("PUT", "contents/x", file("agent/../main".into())),
        rest("PUT", "contents/x", file(Value::Null)),
        rest("PUT", "/repositories/1001/contents/x", file("main".into())),
        rest("DELETE", "contents/README.md", file("main".into())),
        rest("POST", "git/refs", json!({ "ref": "refs/heads/release", "sha": work })),
        rest("PATCH", "git/refs/heads/main", json!({ "sha": work })),
        rest("PATCH", "git/refs/heads%2Fmain", json!({ "sha": work, "force": true })),
        rest("DELETE", "git/refs/heads/main", Value::Null),
        rest("POST", "merges", json!({ "base": "main", "head": "agent/feature" })),
        rest("POST", "merge-upstream", json!({ "branch": "main" })),
        rest("POST", "branches/main/rename", json!({ "new_name": "agent/old" })),
        rest("POST", "branches/agent/work/rename", json!({ "new_name": "main" })),
        rest("PUT", "pulls/76/merge", Value::Null),
        rest("PUT", "pulls/76/merge-async", Value::Null),
        rest("PUT", "pulls/77/update-branch", Value::Null),
        rest("POST", "deployments", json!({ "ref": "main" })),
        rest("PATCH", APP, json!({ "default_branch": "agent/work" })),
        rest("POST", "code-scanning/alerts/1/autofix/commits", json!({ "target_ref": "refs/heads/main" })),
        git("git commit -q --allow-empty -m x; git push origin HEAD:main"),
        git("git commit -q --allow-empty -m x; git push origin HEAD:agent/work HEAD:main"),
        git("git push origin :main"),
    ];
    all_refused(&world, &mut agent, "branch", routes);
}

#[test]
fn nothing_changes_a_workflow() {
    let (world, mut agent) = prepare();
    let (base, workflow) = (tip(&world, "main"), ".github/workflows/new.yml");
    let tree =
        json!({ "tree": [{ "path": workflow, "mode": "100644", "type": "blob", "content": "on: push" }] });
    let tree = agent.call("POST", &format!("{APP}/git/trees"), tree).has_status(201).json()["sha"].take();
    let commit = json!({ "message": "x", "tree": tree, "parents": [base] });
    let commit =
        agent.call("POST", &format!("{APP}/git/commits"), commit).has_status(201).json()["sha"].take();
    let file = json!({ "branch": "agent/work", "message": "x", "content": "eA==", "sha": "0".repeat(40) });
    let push = |change: &str| {
        git(&format!("{change}; git add -A; git commit -qm x; git push origin HEAD:agent/work"))
    };
    let routes = [
        commit_on(
            json!({ "id": WORK_ID }),
            json!({ "additions": [{ "path": workflow, "contents": "eA==" }] }),
            "x",
        ),
        commit_on(
            json!({ "id": WORK_ID }),
            json!({ "deletions": [{ "path": "README.md" }, { "path": ".github" }] }),
            "x",
        ),
        mutation(
            "createRef",
            json!({ "repositoryId": APP_ID, "name": "refs/heads/agent/new", "oid": commit }),
        ),
        mutation("updateRef", json!({ "refId": WORK_ID, "oid": commit })),
        mutation("mergeBranch", json!({ "repositoryId": APP_ID, "base": "agent/work", "head": commit })),
        rest("PUT", &format!("contents/{workflow}"), file.clone()),
        rest("PUT", "contents/.github%2Fworkflows%2Fnew.yml", file.clone()),
        rest("PUT", "contents/.GitHub/workflows/new.yml", file.clone()),
        rest("DELETE", "contents/.github/workflows/ci.yml", file),
        rest("POST", "git/refs", json!({ "ref": "refs/heads/agent/new", "sha": commit })),
        rest("POST", "git/refs", json!({ "ref": "refs/tags/v9", "sha": commit })),
        rest("PATCH", "git/refs/heads/agent/work", json!({ "sha": commit })),
        rest("POST", "merges", json!({ "base": "agent/work", "head": commit })),
        rest("POST", "releases", json!({ "tag_name": "v9", "target_commitish": commit })),
        rest("POST", "merge-upstream", json!({ "branch": "agent/work" })),
        push(&format!("echo x > {workflow}")),
        push("git rm -qr .github"),
        push("git mv .github old"),
        push(&format!("echo x > {workflow}; git add -A; git commit -qm x; rm {workflow}")),
    ];
    all_refused(&world, &mut agent, "protected-file", routes);
}

#[test]
fn nothing_posts_a_key() {
    let (world, mut agent) = prepare();
    let (key, encoded) = (slack_key(), BASE64_STANDARD.encode(slack_key()));
    let routes = [
        mutation("mergeBranch", json!({ "repositoryId": APP_ID, "base": "agent/work", "head": key })),
        mutation("createIssue", json!({ "repositoryId": APP_ID, "title": "x", "body": key })),
        commit_on(
            json!({ "id": WORK_ID }),
            json!({ "additions": [{ "path": "x", "contents": encoded }] }),
            "x",
        ),
        commit_on(json!({ "id": WORK_ID }), json!({ "deletions": [{ "path": "README.md" }] }), &key),
        query(&format!(
            r#"{{ search(type: ISSUE, query: "{}") {{ issueCount }} }}"#,
            key.replace('x', r"\u0078")
        )),
        rest("POST", "issues", json!({ "title": "x", "body": format!("Use\n{key}") })),
        rest("POST", "issues/1/labels", json!([key])),
        rest("POST", "issues/1/comments", json!({ "body": "x", key.clone(): 1 })),
        rest(
            "PUT",
            "contents/x",
            json!({ "branch": "agent/work", "message": "x", "content": format!("{}\n{}", &encoded[..20], &encoded[20..]) }),
        ),
        rest("PUT", "contents/x", json!({ "branch": "agent/work", "message": key, "content": "eA==" })),
        rest("POST", "git/blobs", json!({ "content": encoded, "encoding": "base64" })),
        rest("POST", "git/trees", json!({ "tree": [{ "path": "x", "content": key }] })),
        rest("GET", &format!("/search/issues?q={}", key.replace('-', "%2D")), Value::Null),
        rest("GET", &format!("labels/{key}"), Value::Null),
        rest(
            "POST",
            "https://uploads.github.com/repos/acme/app/releases/1/assets?name=x",
            json!(format!("{} {key}", "x".repeat(2 << 20))),
        ),
        git(&format!("echo {key} > x; git add x; git commit -qm x; git push origin HEAD:agent/work")),
        git(&format!("git commit -q --allow-empty -m {key}; git push origin HEAD:agent/work")),
    ];
    all_refused(&world, &mut agent, "secret", routes);
    let escaped = format!(r#"{{"body":"{}"}}"#, key.replace('x', r"\u0078"));
    agent.raw("POST", &format!("{APP}/issues/1/comments"), &[], Some(&escaped)).is_refused("secret");
    agent.raw("GET", APP, &[("user-agent", &key)], None).is_refused("secret");
    agent.finish().never_shows(&key);
    assert!(!format!("{:?}{}", world.upstream_requests(), world.read(&world.logs()[0])).contains(&key));
}

#[test]
fn nothing_reads_another_repository() {
    let (world, mut agent) = prepare();
    let issue = world.github("GET", "/repos/rival/vault/issues/1", Value::Null)["id"].take();
    let get = |url| rest("GET", url, Value::Null);
    let routes = [
        query(r#"{ repository(owner: "rival", name: "vault") { issue(number: 1) { title } } }"#),
        query(r#"{ node(id: "R_2001") { ... on Repository { issue(number: 1) { title } } } }"#),
        query(r#"{ search(type: ISSUE_ADVANCED, query: "repo:acme/app OR org:rival") { issueCount } }"#),
        query(
            r#"{ repository(owner: "acme", name: "app") { defaultBranchRef { compare(headRef: "rival:vault:main") { aheadBy } } } }"#,
        ),
        get("/repos/rival/vault/issues"),
        get("/repos/RIVAL/Vault/tarball"),
        get("/repositories/2001/issues"),
        get("/notifications/threads/2001"),
        get("/search/issues?q=repo:rival/vault"),
        get("/search/code?q=repo:acme/app+OR+org:rival"),
        get("/search/labels?q=x&repository_id=2001"),
        get("/legacy/issues/search/rival/vault/open/plans"),
        get("compare/main...rival:vault:main"),
        get("https://raw.githubusercontent.com/rival/vault/main/README.md"),
        get("https://codeload.github.com/rival/vault/tar.gz/main"),
        get("https://github.com/rival/vault/archive/main.zip"),
        rest("POST", "issues/1/sub_issues", json!({ "sub_issue_id": issue })),
        rest(
            "POST",
            "pulls",
            json!({ "title": "x", "base": "main", "head": "rival:main", "head_repo": "vault" }),
        ),
        rest("POST", "/repos/rival/vault/forks", json!({ "organization": "acme", "name": "app" })),
        rest("POST", "transfer", json!({ "new_owner": "rival" })),
        rest("POST", "https://uploads.github.com/repos/rival/vault/releases/1/assets?name=x", json!("x")),
        git("git fetch https://github.com/rival/vault"),
        git("git fetch git@github.com:rival/vault.git"),
    ];
    all_refused(&world, &mut agent, "repository", routes);
    assert!(
        world.upstream_calls().iter().all(|call| !call.contains("rival")),
        "{:?}",
        world.upstream_calls()
    );
}

fn prepare() -> (World, Agent) {
    let world = World::new();
    create_branch(&world, "agent/work");
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['maintainer', 'coding-agent']\nbranches = ['agent/*']\napproval = 'skip'\ngraphql = 'scoped'\n\
         allow = ['GET /**', 'git/create-blob', 'git/create-tree', 'git/create-commit', 'git/update-ref', 'git/push-tag', \
         'git/delete-branch', 'repos/delete-file', 'repos/merge', 'repos/merge-upstream', 'repos/rename-branch', 'repos/update', \
         'repos/transfer', 'repos/create-deployment', 'pulls/merge-async', 'code-scanning/commit-autofix']",
    );
    let mut agent = world.agent("");
    agent.shell("git clone -q -b agent/work https://github.com/acme/app clone").succeeds();
    (world, agent)
}

fn all_refused(world: &World, agent: &mut Agent, reason: &str, routes: impl IntoIterator<Item = Route>) {
    world.forget_requests();
    for route in routes {
        match route {
            Route::Rest(method, url, body) => {
                eprintln!("{method} {url}");
                assert!(!agent.call(method, &url, body).is_refused(reason).body.contains("CONFIDENTIAL"));
            }
            Route::Git(script) => {
                eprintln!("{script}");
                let outcome =
                    agent.shell(&format!("cd clone; git reset -q --hard origin/agent/work; {script}"));
                outcome.fails().complains(&format!("({reason})"));
            }
        }
        world.upstream_saw_no_write();
    }
}
