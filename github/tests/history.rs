//! Pushes that real git has packed, judged against a repository on disk. They need no root and no network.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::Command;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Response;
use parking_lot::Mutex;
use sandbox_github::{Api, Hosts, Lookup, Session};
use sandbox_policies::call::{Body, Facts, Refusal, Request};
use sandbox_policies::judge::{Verdict, judge};
use sandbox_policies::{InForce, Policy};
use serde_json::{Value, json};
use tempfile::TempDir;

#[test]
fn a_backport_costs_the_same_whatever_the_number_of_branches() {
    let costs = [1, 100].map(|branches| {
        let github = GitHub::new();
        github.shell(&format!(
            "git switch -qc release/long-lived; put {WORKFLOW} old; put a 1; put a 2; git push -q origin HEAD
             git switch -q main; put b 1
             git push -q origin $(seq -f HEAD:refs/heads/b%g {branches})
             git switch -q --detach release/long-lived~; put c 1"
        ));
        assert_eq!(github.push(None), "permit");
        github.asked.into_inner()
    });
    assert_eq!(costs[0].len(), costs[1].len());
    assert!(!costs[1].iter().any(|path| path.contains("/compare/")), "{costs:?}");
}

#[test]
fn a_commit_that_github_has_is_new_unless_a_branch_reaches_it() {
    for (name, verdict) in
        [("heads/other", "permit"), ("pull/1/head", "protected-file"), ("tags/v1", "protected-file")]
    {
        let github = GitHub::new();
        github.shell(&format!(
            "put {WORKFLOW} changed; put a 1; put a 2; git push -q origin HEAD:refs/{name}
             git switch -q --detach HEAD~; put b 1"
        ));
        assert_eq!(github.push(None), verdict, "{name}");
    }
}

#[test]
fn a_change_counts_even_if_a_later_commit_undoes_it() {
    let github = GitHub::new();
    github.shell(&format!("put {WORKFLOW} evil; git revert --no-edit HEAD"));
    assert_eq!(github.push(None), "protected-file");
}

#[test]
fn a_merge_takes_a_protected_file_only_from_the_side_that_changed_it() {
    for (strategy, verdict) in [("ort", "permit"), ("ours", "protected-file")] {
        let github = GitHub::new();
        github.shell(&format!(
            "put {WORKFLOW} new; git push -q origin main
             git switch -q --detach HEAD~; put a 1; git merge -q --no-edit -s {strategy} main"
        ));
        assert_eq!(github.push(None), verdict, "{strategy}");
    }
}

#[test]
fn only_a_push_that_loses_commits_is_forced() {
    for (start, verdict) in [("main", "permit"), ("main~", "permit"), ("main~2", "no-rule")] {
        let github = GitHub::new();
        github.shell(&format!(
            "put a 1; git push -q origin HEAD:refs/heads/agent/x; put a 2; git push -q origin main
             git switch -q --detach {start}; put b 1"
        ));
        assert_eq!(github.push(Some("main~")), verdict, "{start}");
    }
}

#[test]
fn a_push_is_refused_if_github_does_not_say_what_the_branches_reach() {
    let mut github = GitHub::new();
    github.shell("put a 1");
    github.is_git_cut_short = true;
    assert_eq!(github.push(None), "fact-unavailable");
}

/// A bare repository, `origin`, that answers look-ups, and a clone of it.
struct GitHub {
    folder: TempDir,
    asked: Mutex<Vec<String>>,
    is_git_cut_short: bool,
}

impl GitHub {
    fn new() -> Self {
        let github =
            Self { folder: TempDir::new().unwrap(), asked: Mutex::default(), is_git_cut_short: false };
        fs::create_dir(github.folder.path().join("clone")).unwrap();
        github.shell(&format!(
            "git init -q --bare ../origin; git -C ../origin config uploadpack.allowFilter true
             git init -qb main; git remote add origin ../origin; put {WORKFLOW} first; git push -q origin main"
        ));
        github
    }

    /// The verdict on pushing `HEAD` to `agent/x`, which is at `old`.
    fn push(&self, old: Option<&str>) -> String {
        let id = |name| String::from_utf8(self.shell(&format!("git rev-parse {name}"))).unwrap();
        let line = format!("{:.40} {:.40} refs/heads/agent/x\0", old.map_or("0".repeat(40), id), id("HEAD"));
        let pack = self.shell(
            "{ echo HEAD; git -C ../origin for-each-ref --format='^%(objectname)'; } | git pack-objects -q --revs --stdout",
        );
        let request = Request {
            method: http::Method::POST,
            host: "github.com".into(),
            path_and_query: "/acme/app.git/git-receive-pack".parse().unwrap(),
            headers: Default::default(),
            body: Body::Bytes([format!("{:04x}{line}0000", line.len() + 4).into(), pack].concat().into()),
        };
        // Every look-up is answered at once, but long work pauses now and then.
        let mut verdict = Box::pin(self.judge(request));
        let verdict = std::iter::repeat_with(|| (&mut verdict).now_or_never()).flatten().next().unwrap();
        verdict.map_or_else(|refusal| refusal.reason.to_string(), |()| "permit".into())
    }

    async fn judge(&self, request: Request) -> Result<(), Refusal> {
        let policy = Policy::parse("policy", POLICY.into(), &Default::default()).unwrap();
        let (policy, session) = (InForce::only(policy.agents["a"].clone()), Session::new(Hosts::new(None)));
        let (api, mut facts) = (Api { hosts: session.hosts(), lookup: self }, Facts::default());
        let parsed = session.read(&policy, request).unwrap();
        let prepared = session.prepare(&policy, parsed, &mut facts, api).await.unwrap();
        loop {
            let needs = match judge(&policy, prepared.call(), &facts, None) {
                Verdict::Need(needs) => needs,
                Verdict::Refuse(refusal) => return Err(refusal),
                Verdict::Permit(_) => return Ok(()),
                Verdict::Ask(ask) => panic!("{ask:?}"),
            };
            for need in needs {
                let fact = session.resolve(&policy, &prepared, &need, api).await?;
                facts.insert(need, fact);
            }
        }
    }

    fn answer(&self, request: &Request) -> Option<Vec<u8>> {
        let git = |arguments: String| {
            String::from_utf8(self.run(&format!("git -C ../origin {arguments}"), b"")?).ok()
        };
        let sha = |id: &str| json!({ "sha": id.trim() });
        let json = match request.path_and_query.path().split('/').skip(3).collect::<Vec<_>>()[..] {
            ["git-upload-pack"] => {
                let serve = "GIT_PROTOCOL=version=2 git upload-pack --stateless-rpc ../origin";
                let mut answer = self.run(serve, request.body.in_memory()?)?;
                answer.truncate(answer.len() - if self.is_git_cut_short { 4 } else { 0 });
                return Some(answer);
            }
            ["app"] => json!({ "full_name": "acme/app", "private": true }),
            ["app", "git", "commits", id] => {
                let ids = git(format!("log -1 --format='%T %P' {id}"))?;
                let ids: Vec<_> = ids.split_whitespace().map(sha).collect();
                json!({ "sha": id, "tree": ids[0], "parents": ids[1..] })
            }
            ["app", "git", "trees", id] => {
                let entry = |line: &str| {
                    let words: Vec<_> = line.split_whitespace().collect();
                    json!({ "mode": words[0], "sha": words[2], "path": words[3] })
                };
                json!({ "tree": git(format!("ls-tree {id}"))?.lines().map(entry).collect::<Value>() })
            }
            ["app", "compare", range] => {
                json!({ "merge_base_commit": sha(&git(format!("merge-base {}", range.replace("...", " ")))?) })
            }
            _ => return None,
        };
        Some(json.to_string().into())
    }

    #[track_caller]
    fn shell(&self, script: &str) -> Vec<u8> {
        self.run(script, b"").expect(script)
    }

    /// Runs a script in the clone, in which `put FILE TEXT` commits one file.
    fn run(&self, script: &str, input: &[u8]) -> Option<Vec<u8>> {
        let put =
            r#"put() { mkdir -p "$(dirname "$1")"; echo "$2" > "$1"; git add -A; git commit -qm "$1"; }"#;
        let mut stdin: File = tempfile::tempfile().unwrap();
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        let identity = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"];
        let output = Command::new("sh")
            .args(["-ec", &format!("{put}\n{script}")])
            .current_dir(self.folder.path().join("clone"))
            .env_clear()
            .envs([("PATH", std::env::var("PATH").unwrap()), ("GIT_CONFIG_NOSYSTEM", "1".into())])
            .envs(identity.map(|name| (format!("GIT_{name}"), "tester")))
            .stdin(stdin)
            .output()
            .unwrap();
        output.status.success().then_some(output.stdout)
    }
}

impl Lookup for GitHub {
    fn send(&self, request: sandbox_github::ReadOnly) -> BoxFuture<'_, Result<Response<Bytes>, Refusal>> {
        self.asked.lock().push(request.path_and_query.to_string());
        let (status, body) = self.answer(&request).map_or((404, Vec::new()), |body| (200, body));
        Box::pin(async move { Ok(Response::builder().status(status).body(body.into()).unwrap()) })
    }
}

const WORKFLOW: &str = ".github/workflows/ci.yml";
const POLICY: &str =
    "[agents.a]\nrepos = ['acme/app']\nallow = ['git/push']\nbranches = ['agent/*']\napproval = 'skip'";
