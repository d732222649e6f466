//! All that the pipeline does for one write beyond judging and sending it.

use bytes::Bytes;
use http::Response;
use sandbox_github::describe::Description;
use sandbox_github::dry_run::Forecast;
use sandbox_github::{Parsed, Prepared};
use sandbox_policies::call::{Call, Facts, Reason, Refusal};
use sandbox_policies::judge::{Approval, Ask};
use sandbox_policies::{InForce, Repository};
use sandbox_receipts::{Entry, Outcome};
use sandbox_state::approvals::{ApprovalRequest, Proposal};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::caller::Caller;
use crate::dry_run::DryRun;
use crate::forward::Cleared;
use crate::oversight::{Approver, Oversight};
use crate::receipt::{Receipt, unwritable};
use crate::retries::{Ending, InFlight, Key, Turn};
use sandbox_approvals::{Awaited, Review, Ruling};
use sandbox_net::Client;

/// One write, from its arrival to its reply.
pub(crate) struct Write<'a> {
    caller: &'a Caller,
    oversight: &'a Oversight,
    client: Client,
    key: Key,
    flight: Option<InFlight<'a>>,
    review: Option<Review<'a>>,
    has_waited: bool,
    /// What the latest judging asked.
    ask: Option<Ask>,
    /// The stored approval that cleared it.
    stored: Option<Box<ApprovalRequest>>,
}

impl<'a> Write<'a> {
    pub fn open(caller: &'a Caller, client: Client, parsed: &Parsed, body_sha256: Option<[u8; 32]>) -> Self {
        let oversight = &*caller.shared.config.oversight;
        let key = Sha256::new()
            .chain_update(parsed.fingerprint(body_sha256))
            .chain_update(&caller.name)
            .finalize()
            .into();
        let review = oversight.inbox().map(|inbox| Review::new(inbox, &caller.name));
        Self {
            caller,
            oversight,
            client,
            key,
            flight: None,
            review,
            has_waited: false,
            ask: None,
            stored: None,
        }
    }

    /// Waits for any identical write that this one is a retry of, and then gives that one's reply.
    pub async fn join(&mut self, receipt: &Receipt) -> Result<Option<Response<Bytes>>, Refusal> {
        if self.flight.is_some() {
            return Ok(None);
        }
        match self.oversight.retries.join(self.key, &self.client).await {
            Turn::Lead(flight) => self.flight = Some(flight),
            Turn::Left => return Err(abandoned()),
            Turn::Share(ending) => match &*ending {
                Ending::Denied(refusal) => return Err(refusal.clone()),
                Ending::Replied(reply) => {
                    let message = "Not sent again: it got the reply to an identical write.";
                    let receipt = Receipt { is_write: false, ..receipt.clone() };
                    self.caller.record(
                        &receipt,
                        Some("retry"),
                        Some(reply.status().as_u16()),
                        Some(message),
                    )?;
                    return Ok(Some(reply.clone()));
                }
            },
        }
        Ok(None)
    }

    /// Finds the approval that the judge asks for, or says what to wait for.
    pub async fn consult(
        &mut self,
        prepared: &Prepared,
        facts: &Facts,
        ask: &Ask,
    ) -> Result<Ruling, Refusal> {
        self.ask = Some(ask.clone());
        let review = match (&self.oversight.approver, &self.review) {
            _ if self.oversight.dry_run.is_some() => return Ok(Ruling::Cleared(Approval::DryRun, None)),
            (Approver::Reviewer(person), _) => {
                return Ok(Ruling::Cleared(Approval::Person(person.clone()), None));
            }
            (_, Some(review)) => review,
            (_, None) => {
                let message = "This write needs a person's approval, and nobody is there to give it.";
                return Err(Refusal::new(Reason::ApprovalPending, message));
            }
        };
        if !self.flight.as_ref().is_some_and(InFlight::claim_asking) {
            self.flight = None;
            return Ok(Ruling::Wait(Awaited::Twin));
        }
        let mut shown = self.caller.session.describe(prepared, facts, self.caller.api()).await;
        let failure = shown.failure.take();
        let ruling = review.consult(ask, self.question(prepared.call(), facts, shown), failure).await;
        match &ruling {
            Ok(Ruling::Cleared(_, stored)) => self.stored.clone_from(stored),
            Err(denial) if denial.reason == Reason::ApprovalDenied => {
                self.end(Ending::Denied(denial.clone()))
            }
            _ => {}
        }
        ruling
    }

    /// Returns once the write is worth judging again.
    pub async fn wait(&mut self, awaited: Awaited, policy: &InForce) -> Result<(), Refusal> {
        (self.has_waited, self.stored) = (true, None);
        let Some(review) = &mut self.review else { return Ok(()) };
        review.wait(awaited, policy, &self.client, &self.caller.shared.server.draining).await
    }

    /// The last step before sending: uses up the stored approval, durably, if a client still waits.
    pub async fn spend(&mut self) -> Result<(), Refusal> {
        if self.has_waited && !self.flight.as_ref().is_some_and(InFlight::is_awaited) {
            return Err(abandoned());
        }
        let Some((review, stored)) = self.review.as_ref().zip(self.stored.take()) else { return Ok(()) };
        self.caller.require_room()?;
        review.spend(&stored).await
    }

    /// Hands the write to `dry_run` in place of GitHub, and records that.
    pub async fn simulate(
        &self,
        dry_run: &DryRun,
        cleared: &Cleared,
        receipt: &Receipt,
    ) -> Result<Response<Bytes>, Refusal> {
        let (caller, permit) = (self.caller, &cleared.permit);
        if caller.simulations.check().is_err() {
            let message = "After its first 1,000 writes, a dry run takes one a second. Slow down.";
            return Err(Refusal::new(Reason::Busy, message));
        }
        let shown = caller.session.describe(&cleared.prepared, &cleared.facts, caller.api()).await;
        let question = self.question(permit.call(), &cleared.facts, shown);
        let forecast = match (&self.review, permit.approval().and(self.ask.as_ref())) {
            (Some(review), Some(ask)) => {
                review.forecast(ask, &question, &caller.shared.server.draining).await
            }
            _ => Forecast { required: false, reason: "the policy skips approval for this write".into() },
        };
        caller.require_room()?;
        let reply = dry_run.take(&caller.session, &cleared.prepared, permit, &question, &forecast).await?;
        let approval =
            format!("{}: {}", if forecast.required { "would ask" } else { "would not ask" }, forecast.reason);
        let entry = Entry {
            decision: dry_run.decision(),
            approval: Some(&caller.session.scanner().redact(&approval)),
            status: Some(reply.status().as_u16()),
            input: Some(&question.input),
            ..receipt.entry(&caller.name, Some(permit.admitted_by()))
        };
        caller.shared.config.log.record(&entry).map_err(unwritable)?;
        caller.shared.counter.admit();
        Ok(reply)
    }

    /// Lets identical writes share the reply, unless this one provably never left.
    pub fn close(&mut self, reply: &Response<Bytes>) {
        if !reply.extensions().get::<Outcome>().is_some_and(|outcome| outcome.unsent) {
            self.end(Ending::Replied(reply.clone()));
        }
    }

    /// Who let a write through, for its receipt.
    pub fn approver(&self, approval: Option<&Approval>) -> String {
        match approval {
            Some(Approval::Person(note)) => format!("person: {note}"),
            Some(Approval::Model(words)) => format!("model: {}", self.caller.session.scanner().redact(words)),
            Some(Approval::DryRun) | None => "policy".into(),
        }
    }

    fn end(&mut self, ending: Ending) {
        if let Some(flight) = self.flight.take() {
            flight.end(ending);
        }
    }

    fn question(&self, call: &Call, facts: &Facts, shown: Description) -> Proposal {
        let asked = self.ask.iter().flat_map(|ask| &ask.questions);
        // Whether a push is forced, for one, follows from facts and shows only in what is asked.
        let place = |name: &Repository| format!(" in {name}");
        let covers: Vec<_> = asked
            .map(|it| format!("{}{}", it.operation, it.repository.as_ref().map(place).unwrap_or_default()))
            .collect();
        let operation = call.operation().map(|operation| operation.name()).unwrap_or_default();
        let mut details = shown.details;
        if covers.iter().any(|covered| covered.split(' ').next() != Some(operation)) {
            details.insert(0, format!("needs approval as: {}", covers.join(", ")));
        }
        Proposal {
            agent: self.caller.name.clone(),
            operation: operation.to_owned(),
            repository: call.repository(facts).map(ToString::to_string),
            method: call.request.method.to_string(),
            url: shown.url,
            input: shown.input,
            title: shown.title,
            details,
            binding: hex::encode(Sha256::digest(
                json!([hex::encode(self.key), covers, shown.facts]).to_string(),
            )),
            covers,
            ..Proposal::default()
        }
    }
}

fn abandoned() -> Refusal {
    Refusal::new(Reason::ApprovalPending, "Its client left while it waited, so it was not sent.")
}
