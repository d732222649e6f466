//! The whole pipeline in this process, which needs neither root nor a network.
//!
//! The policy's token is missing, so a call that gets past every check ends in a 502 that says so.

use std::sync::Arc;

use http::Response;
use sandbox_host::HostCommands;
use sandbox_policies::Live;
use sandbox_policies::call::Request;
use sandbox_receipts::Opening;
use sandbox_state::approvals::Choice;
use serde_json::json;

use crate::{Assembly, Plan, Running, Unsent, Writes};

struct Fixture {
    running: Running,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new(writes: Writes) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (policy, state) = (folder.path().join("policy.toml"), folder.path().join("state"));
        std::fs::write(&policy, POLICY).unwrap();
        let live = Arc::new(Live::open(&policy, Default::default()).unwrap());
        let plan = Plan { live, state, commands: HostCommands::without_agent(), writes, task: None };
        Self {
            running: Assembly::open(plan).unwrap().start(None, Opening::default()).unwrap(),
            _folder: folder,
        }
    }

    /// Comments in a repository, and gives the reason for the refusal, or else the status and the body.
    async fn comment(&self, repository: &str, text: &str) -> String {
        let request = Request {
            method: http::Method::POST,
            host: "api.github.com".into(),
            path_and_query: format!("/repos/{repository}/issues/1/comments").parse().unwrap(),
            headers: Default::default(),
            body: (&json!({ "body": text })).into(),
        };
        let reply: Response<_> = self.running.proxy.call("a", request, Default::default()).await;
        match reply.headers().get("x-sandbox-refusal") {
            Some(reason) => reason.to_str().unwrap().into(),
            None => format!("{} {}", reply.status().as_u16(), String::from_utf8_lossy(reply.body())),
        }
    }

    async fn answer(&self, choice: Choice) {
        let queue = self.running.access().queue();
        let [request] = queue.list().await.unwrap().requests.try_into().unwrap();
        assert!(queue.answer(&request, choice, "ada").await.unwrap());
    }
}

#[tokio::test]
async fn a_write_needs_its_own_approval() {
    let fixture = Fixture::new(Writes::Send);
    for _ in 0..2 {
        assert_eq!(fixture.comment("acme/app", "One").await, "approval-pending");
    }
    fixture.answer(Choice::Deny { reason: None }).await;
    assert_eq!(fixture.comment("acme/app", "One").await, "approval-denied");

    assert_eq!(fixture.comment("acme/app", "One").await, "approval-pending");
    fixture.answer(Choice::Approve).await;
    assert_eq!(fixture.comment("acme/app", "Two").await, "approval-pending");
    assert!(fixture.comment("acme/app", "One").await.contains("no GitHub token"));
}

#[tokio::test]
async fn a_review_overrides_no_guardrail() {
    let fixture = Fixture::new(Writes::ReviewedBy("ada".into()));
    assert_eq!(fixture.comment("acme/other", "Hi").await, "repository");
    assert_eq!(
        fixture.comment("acme/app", &format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6")).await,
        "secret"
    );
    assert!(fixture.comment("acme/app", "Hi").await.contains("no GitHub token"));
}

#[tokio::test]
async fn a_dry_run_judges_a_write_and_answers_it_without_a_token() {
    let fixture = Fixture::new(Writes::DryRun);
    assert_eq!(fixture.comment("acme/other", "Hi").await, "repository");
    assert!(fixture.comment("acme/app", "Hi").await.starts_with("201"));
    let Ok(Unsent::DryRun(summary)) = fixture.running.conclude() else { panic!("it is a dry run") };
    assert_eq!((summary.writes, summary.asks), (1, 1));
}

const POLICY: &str = "[github]\ntoken = { env = 'A_VARIABLE_THAT_IS_NOT_SET' }\n\
    [agents.a]\nrepos = ['acme/app']\nallow = ['issues/create-comment']";
