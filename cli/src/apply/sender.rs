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
use sandbox_receipts::{Applied, Outcome};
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
        // A write that was refused has no outcome.
        let outcome = reply.extensions().get::<Outcome>();
        match outcome.map_or(Applied::No, Outcome::applied) {
            Applied::Yes => {
                let done = done(&bundle.writes[index], &body);
                self.journal.advance(index, Some(Step::Begun), Some(done.clone())).await?;
                Ok((done, outcome.and_then(|outcome| outcome.url.clone())))
            }
            Applied::No => {
                self.journal.advance(index, Some(Step::Begun), None).await?;
                bail!(
                    "{}\nOnce that is put right, the same command goes on from this write.",
                    complaint(&reply, &body)
                )
            }
            Applied::Partly | Applied::Unknown => bail!("{}\nThe write {UNKNOWN}", complaint(&reply, &body)),
        }
    }
}

/// The step of a write that took effect, with the real ids in its reply.
pub fn done(write: &Deferred, reply: &Value) -> Step {
    Step::Done(Substitutions::found(&write.stand_ins, reply))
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
