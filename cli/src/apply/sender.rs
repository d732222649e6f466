//! Sends a bundle's writes in order, each at most once.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::Response;
use sandbox_common::text::{shorten, visible};
use sandbox_github::Hosts;
use sandbox_github::dry_run::Substitutions;
use sandbox_net::Client;
use sandbox_policies::Repository;
use sandbox_proxy::dry_run::{Bundle, Deferred};
use sandbox_proxy::{Past, Proxy};
use sandbox_receipts::Outcome;
use sandbox_state::journal::{Journal, Step};
use serde_json::Value;

use crate::output::say;

pub struct Sender<'a> {
    pub proxy: &'a Proxy,
    pub agent: &'a str,
    pub hosts: Hosts,
    pub journal: Journal,
    pub spool_folder: &'a Path,
    /// Whether a person has answered, and so has seen why some of the writes always ask.
    pub has_asked: bool,
}

impl Sender<'_> {
    /// Stops at the first write that does not take effect.
    pub async fn send_all(&self, mut bundle: Bundle) -> anyhow::Result<()> {
        let (mut real_ids, total) = (Substitutions::default(), bundle.writes.len());
        let mut opened = Vec::new();
        for index in 0..total {
            let mut step = self.journal.step(index).await?;
            if step.is_none() {
                let title = visible(&bundle.writes[index].shown.title).into_owned();
                let Deferred { read, shown, .. } = &bundle.writes[index];
                let past =
                    Past { read: read.clone(), opened: std::mem::take(&mut opened), ..Past::default() };
                self.proxy.resume(
                    self.agent,
                    past,
                    if self.has_asked { shown.reasons.clone() } else { Vec::new() },
                );
                let sent = self.send(&mut bundle, index, &real_ids).await;
                let (done, page) =
                    sent.with_context(|| format!("stopped at write {} of {total} ({title})", index + 1))?;
                let page = page.map(|page| format!(": {}", visible(&page))).unwrap_or_default();
                say(format_args!("applied {} of {total}, {title}{page}", index + 1));
                step = Some(done);
            }
            let Some(Step::Done(found)) = step else { bail!(RIVAL) };
            // An earlier apply may have opened it.
            let shown = &bundle.writes[index].shown;
            let home = shown.repository.as_deref().and_then(Repository::parse);
            if let ("issues/create" | "pulls/create", Some(home)) = (shown.operation.as_str(), home) {
                opened.extend(found.values().filter_map(Value::as_u64).map(|number| (home.clone(), number)));
            }
            real_ids.learn(found);
        }
        Ok(())
    }

    /// Gives the write's last step, and the page of what it made.
    async fn send(
        &self,
        bundle: &mut Bundle,
        index: usize,
        real_ids: &Substitutions,
    ) -> anyhow::Result<(Step, Option<String>)> {
        let mut request = bundle.request(index, self.spool_folder)?;
        real_ids.apply(&self.hosts, &mut request)?;
        ensure!(self.journal.advance(index, None, Some(Step::Begun)).await?, RIVAL);

        let reply = self.proxy.call(self.agent, request, Client::default()).await;
        let body = serde_json::from_slice(reply.body()).unwrap_or_default();
        match fate(&reply, &body) {
            Fate::Applied(page) => {
                let done = done(&bundle.writes[index], &body);
                self.journal.advance(index, Some(Step::Begun), Some(done.clone())).await?;
                Ok((done, page))
            }
            Fate::Failed => {
                self.journal.advance(index, Some(Step::Begun), None).await?;
                bail!(
                    "{}\nOnce that is put right, the same command goes on from this write.",
                    complaint(&reply, &body)
                )
            }
            Fate::Unknown => bail!("{}\nThe write {UNKNOWN}", complaint(&reply, &body)),
        }
    }
}

/// The step of a write that took effect, with the real ids in its reply.
pub fn done(write: &Deferred, reply: &Value) -> Step {
    Step::Done(Substitutions::found(&write.stand_ins, reply))
}

enum Fate {
    Applied(Option<String>),
    /// It provably changed nothing.
    Failed,
    Unknown,
}

fn fate(reply: &Response<Bytes>, body: &Value) -> Fate {
    let Some(outcome) = reply.extensions().get::<Outcome>().filter(|outcome| !outcome.unsent) else {
        return Fate::Failed;
    };
    // Of several refs or GraphQL mutations, some may have worked.
    let has_data = body["data"].as_object().is_some_and(|data| data.values().any(|it| !it.is_null()));
    // GraphQL reports a timeout with status 200, as an error that has no type.
    let is_vague = |error: &Value| error["type"].is_null() && error["extensions"]["code"].is_null();
    let has_vague_error =
        reply.status().is_success() && body["errors"].as_array().is_some_and(|all| all.iter().any(is_vague));
    let is_in_doubt = has_data || has_vague_error || !outcome.refs.is_empty();
    match outcome.status {
        Some(200..300) if outcome.error.is_none() => Fate::Applied(outcome.url.clone()),
        Some(..500) if !is_in_doubt => Fate::Failed,
        _ => Fate::Unknown,
    }
}

fn complaint(reply: &Response<Bytes>, body: &Value) -> String {
    let recorded = reply.extensions().get::<Outcome>().and_then(|outcome| outcome.error.as_deref());
    let text = String::from_utf8_lossy(reply.body());
    let message = body["message"].as_str().or(recorded).unwrap_or(&text);
    let particulars = body.get("errors").map(|errors| format!(" {errors}")).unwrap_or_default();
    visible(&shorten(&format!("{message}{particulars}"), 1000)).into_owned()
}

pub const UNKNOWN: &str = "may or may not have taken effect, wholly or in part: its outcome is unknown, so it is not sent \
    again. Look on GitHub, then run the same command with `--assume sent` or `--assume unsent`.";
const RIVAL: &str = "another `sandbox apply` is sending this bundle";

#[cfg(test)]
mod tests {
    use sandbox_receipts::RefUpdate;
    use serde_json::json;

    use super::*;

    fn has_surely_failed(status: u16, refs: Vec<RefUpdate>, body: Value) -> bool {
        let outcome = Outcome { status: Some(status), error: Some("no".into()), refs, ..Outcome::default() };
        let reply = Response::builder().status(status).extension(outcome).body(Bytes::new()).unwrap();
        matches!(fate(&reply, &body), Fate::Failed)
    }

    #[test]
    fn only_a_write_that_surely_changed_nothing_may_be_sent_again() {
        assert!(has_surely_failed(422, Vec::new(), json!({ "errors": [{ "code": "invalid" }] })));
        assert!(has_surely_failed(
            200,
            Vec::new(),
            json!({ "data": { "a": null }, "errors": [{ "type": "FORBIDDEN" }] })
        ));
        assert!(!has_surely_failed(
            200,
            Vec::new(),
            json!({ "data": { "a": {} }, "errors": [{ "type": "FORBIDDEN" }] })
        ));
        assert!(!has_surely_failed(
            200,
            Vec::new(),
            json!({ "errors": [{ "message": "Something went wrong" }] })
        ));
        assert!(!has_surely_failed(200, vec![RefUpdate::default()], Value::Null));
        assert!(!has_surely_failed(502, Vec::new(), Value::Null));
    }
}
