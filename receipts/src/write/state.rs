//! What the log's lock guards: the open files, and the refusals that are only counted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::writer::Writer;
use crate::chain::Record;
use crate::{Changes, Decision, Entry, Error, Identity, Outcome, ReceiptId, Result, RunId, Summary, Traffic};

/// The mutable part of a [`super::Log`].
pub struct State {
    /// None once the log is closed.
    pub current: Option<Writer>,
    /// After a roll-over, the file that still waits for outcomes.
    pub previous: Option<Writer>,
    /// Whether the checkpoint thread has to be woken for new work.
    pub asleep: bool,
    /// For the closing record.
    pub changes: Option<Changes>,
    /// Each agent's latest token, which the log after a roll-over must name again.
    identities: BTreeMap<String, Identity>,
    counts: BTreeMap<String, u64>,
    counts_written: Instant,
}

impl State {
    pub fn new(writer: Writer) -> Self {
        let (counts, counts_written) = (BTreeMap::new(), Instant::now());
        Self {
            current: Some(writer),
            previous: None,
            asleep: false,
            changes: None,
            identities: BTreeMap::new(),
            counts,
            counts_written,
        }
    }

    pub fn current(&mut self) -> Result<&mut Writer> {
        self.current.as_mut().ok_or(Error::Closed)
    }

    pub fn writer(&mut self, run: RunId) -> Result<&mut Writer> {
        self.writers().find(|writer| writer.run == run).ok_or(Error::Closed)
    }

    /// Queues the record of a call. A refusal that it cannot queue is counted. Any other call is then
    /// refused, and comes here again.
    pub fn queue_call(&mut self, record: Record, entry: &Entry<'_>) -> Result<ReceiptId> {
        let writer = self.current()?;
        // Only a read that has been forwarded already may use the margin.
        let forwarded = record == Record::Call && entry.decision == Decision::Allow;
        let room = match forwarded {
            true if writer.appender.is_stuck => writer.appender.flush(),
            true => Ok(()),
            false => writer.appender.make_room(),
        };
        // A dry run's input is its body once more.
        let entry = &Entry { input: entry.input.filter(|_| writer.bodies.is_plain()), ..*entry };
        let queued = room.and_then(|()| match writer.queue(record, entry) {
            Err(Error::TooLong) if entry.input.is_some() => {
                writer.queue(record, &Entry { input: None, ..*entry })
            }
            queued => queued,
        });
        if let (Err(_), Some(reason)) = (&queued, entry.reason) {
            self.count(reason);
        }
        queued
    }

    pub fn record_traffic(&mut self, tunnel: ReceiptId, Traffic { sent, received }: Traffic) -> Result<()> {
        let fields = json!({ "refused": {}, "tunnel": tunnel.seq, "sent": sent, "received": received });
        self.writer(tunnel.run)?.queue(Record::Counts, &fields).map(drop)
    }

    pub fn record_identity(&mut self, identity: Identity) -> Result<()> {
        if self.identities.get(&identity.agent) == Some(&identity) {
            return Ok(());
        }
        self.current()?.queue(Record::Counts, &json!({ "refused": {}, "identity": identity }))?;
        self.identities.insert(identity.agent.clone(), identity);
        Ok(())
    }

    /// Goes on in `next`.
    pub fn roll_over(&mut self, next: Writer) -> Result<()> {
        self.previous = self.current.replace(next);
        std::mem::take(&mut self.identities).into_values().try_for_each(|it| self.record_identity(it))?;
        self.retire_previous_if_done()
    }

    /// Records how a write ended. On a full disk the record waits in memory.
    pub fn finish(&mut self, intent: ReceiptId, outcome: &Outcome) -> Result<()> {
        #[derive(Serialize)]
        struct Fields<'a> {
            intent: u64,
            #[serde(flatten)]
            outcome: &'a Outcome,
        }
        let writer = self.writer(intent.run)?;
        writer.open_intents -= 1;
        writer.queue(Record::Outcome, &Fields { intent: intent.seq, outcome })?;
        writer.appender.flush()?;
        self.retire_previous_if_done()
    }

    pub fn count(&mut self, reason: &str) {
        match self.counts.get_mut(reason) {
            Some(count) => *count += 1,
            None => drop(self.counts.insert(reason.to_owned(), 1)),
        }
    }

    /// Whether [`State::settle`] has nothing to do.
    pub fn is_settled(&mut self) -> bool {
        self.counts.is_empty() && self.writers().all(|writer| writer.is_settled())
    }

    /// Writes and signs what is due. What a full disk keeps out waits for the next turn.
    pub fn settle(&mut self) {
        if self.counts_written.elapsed() >= COUNTS_INTERVAL
            && self.current().is_ok_and(|writer| writer.appender.make_room().is_ok())
        {
            let _ = self.queue_counts();
        }
        for writer in self.writers() {
            let _ = writer.settle();
        }
        let _ = self.retire_previous_if_done();
    }

    pub fn close(&mut self, exit_status: Option<i32>) -> Result<Summary> {
        let retired = self.retire_previous();
        self.queue_counts()?;
        let summary = self.current.take().ok_or(Error::Closed)?.close(exit_status, self.changes.take());
        retired.and(summary)
    }

    pub fn retire_previous_if_done(&mut self) -> Result<()> {
        match &self.previous {
            Some(writer) if writer.open_intents == 0 && writer.appender.unwritten.is_empty() => {
                self.retire_previous()
            }
            _ => Ok(()),
        }
    }

    /// Closes the previous file, and puts its final root in the current one.
    fn retire_previous(&mut self) -> Result<()> {
        let Some(previous) = self.previous.take() else { return Ok(()) };
        let summary = previous.close(None, None)?;
        self.current()?.queue(Record::Follows, &summary).map(drop)
    }

    fn queue_counts(&mut self) -> Result<()> {
        if !self.counts.is_empty() {
            let fields = json!({ "refused": std::mem::take(&mut self.counts) });
            self.current()?.queue(Record::Counts, &fields)?;
            self.counts_written = Instant::now();
        }
        Ok(())
    }

    fn writers(&mut self) -> impl Iterator<Item = &mut Writer> {
        self.current.iter_mut().chain(&mut self.previous)
    }
}

/// However many refusals are counted, they add one record in this time.
const COUNTS_INTERVAL: Duration = Duration::from_secs(1);
