//! The sink for writes that must not leave: `--dry-run` and `--defer`.

mod bundle;

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use parking_lot::Mutex;
use sandbox_github::dry_run::{DeferredTips, Forecast, Notice, Placeholder, Responder};
use sandbox_github::{Prepared, Session};
use sandbox_policies::call::{Reason, Refusal, Trail};
use sandbox_policies::judge::Permit;
use sandbox_receipts::{Decision, Keys, RunId};
use sandbox_state::approvals::Proposal;

use self::bundle::Collector;
pub use self::bundle::{Bundle, BundleError, Deferred};
use crate::trail::Past;

/// Answers writes without sending them, and may keep them for later.
#[derive(Default)]
pub struct DryRun {
    pub(crate) responder: Responder,
    kept: Option<Arc<Mutex<(Collector, DeferredTips)>>>,
    summary: Mutex<DryRunSummary>,
}

/// What a run would have done.
#[derive(Clone, Debug, Default)]
pub struct DryRunSummary {
    pub writes: u64,
    /// How many of them a person would have been asked about.
    pub asks: u64,
    /// The first few effects, each with whether it would have asked.
    pub first: Vec<(String, bool)>,
}

impl DryRun {
    /// Also keeps each write. Their bodies go into `scratch`, an empty file.
    pub fn deferring(run: RunId, scratch: File) -> Self {
        Self {
            kept: Some(Arc::new(Mutex::new((Collector::new(run, scratch), DeferredTips::default())))),
            ..Self::default()
        }
    }

    /// What has been taken so far.
    pub fn summary(&self) -> DryRunSummary {
        self.summary.lock().clone()
    }

    /// Writes the signed bundle of the writes that were kept.
    pub fn seal(&self, keys: &Keys, out: impl Write) -> io::Result<()> {
        self.kept.as_ref().map_or(Ok(()), |kept| kept.lock().0.seal(keys, out))
    }

    pub(crate) fn decision(&self) -> Decision {
        if self.kept.is_some() { Decision::Deferred } else { Decision::DryRun }
    }

    /// Takes a write in GitHub's place.
    pub(crate) async fn take(
        &self,
        session: &Session,
        prepared: &Prepared,
        permit: &Permit,
        trail: &Trail,
        shown: &Proposal,
        approval: &Forecast,
    ) -> Result<Response<Bytes>, Refusal> {
        let message = match self.kept {
            Some(_) => {
                "The sandbox has kept this write for a person to apply later. Carry on as if it had \
                        worked. Its ids are placeholders, which work as parameters but not in text."
            }
            None => "Dry run: the sandbox did not send this write to GitHub. Carry on as if it had worked.",
        };
        let notice = Notice { dry_run: true, tool: &shown.operation, input: &shown.input, approval, message };
        let (reply, stand_ins) = self.responder.write(session, prepared, permit, &notice);
        self.keep(prepared, permit, Past::read_in(trail), shown, stand_ins).await?;

        let mut summary = self.summary.lock();
        summary.writes += 1;
        summary.asks += u64::from(approval.required);
        if summary.first.len() < LISTED {
            summary.first.push((shown.title.clone(), approval.required));
        }
        Ok(reply)
    }

    async fn keep(
        &self,
        prepared: &Prepared,
        permit: &Permit,
        read: Vec<String>,
        shown: &Proposal,
        stand_ins: Vec<Placeholder>,
    ) -> Result<(), Refusal> {
        let Some(kept) = self.kept.clone() else { return Ok(()) };
        if prepared.is_lfs() {
            return Err(Refusal::new(
                Reason::Denied,
                "This run defers its writes, and writes to Git LFS cannot be deferred.",
            ));
        }
        let (prepared, request, shown) = (prepared.clone(), permit.request().clone(), shown.clone());
        let keep = move || {
            let (collector, tips) = &mut *kept.lock();
            collector.keep(&request, tips.body(&prepared, &request.body)?, read, shown, stand_ins)?;
            tips.note(prepared.call());
            Ok(())
        };
        let kept =
            tokio::task::spawn_blocking(keep).await.unwrap_or_else(|stop| Err(io::Error::other(stop).into()));
        kept.map_err(|cause: BundleError| {
            let reason =
                if matches!(cause, BundleError::Full) { Reason::TooLarge } else { Reason::StateUnavailable };
            Refusal::new(
                reason,
                format!("The write cannot be kept in the bundle of deferred writes: {cause}."),
            )
        })
    }
}

const LISTED: usize = 20;
