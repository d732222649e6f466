//! Writes a log of made-up calls, to measure the readers with: `sample STATE_FOLDER LOG CALLS`.

use std::env;
use std::error::Error;
use std::path::Path;

use sandbox_receipts::{Decision, Entry, Keys, Log, Opening, Outcome, RunId};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [state, path, calls] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: sample STATE_FOLDER LOG CALLS".into());
    };
    let command = vec!["python".into(), "agent.py".into()];
    let opening = Opening { agent: Some("triage".into()), command, ..Opening::default() };
    let log = Log::create(Path::new(path), RunId::generate(), &Keys::open(Path::new(state))?, opening)?;
    for number in 0..calls.parse::<u64>()? {
        let issue = format!("/repos/acme/app/issues/{}", number % 5000 + 1);
        let read = Entry {
            agent: "triage",
            method: "GET",
            host: "api.github.com",
            path: &issue,
            operation: Some("issues/get"),
            repository: Some("acme/app"),
            decision: Decision::Allow,
            rule: Some("issue-triage"),
            status: Some(200),
            ..Entry::default()
        };
        if number % 1000 == 2 {
            let (path, operation) = (&format!("{issue}/comments"), Some("issues/create-comment"));
            let write =
                Entry { method: "POST", path, operation, approval: Some("policy"), status: None, ..read };
            let url = Some(format!("https://github.com/acme/app/issues/1#issuecomment-{number}"));
            log.intent(&write).await?.finish(&Outcome { status: Some(201), url, ..Outcome::default() })?;
        } else if number % 50 == 1 {
            let (decision, reason, operation) = (Decision::Refuse, Some("no-rule"), Some("issues/update"));
            log.record(&Entry {
                method: "PATCH",
                write: true,
                operation,
                decision,
                reason,
                rule: None,
                status: Some(403),
                ..read
            })?;
        } else {
            log.record(&read)?;
        }
    }
    log.close(Some(0))?;
    Ok(())
}
