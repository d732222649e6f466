//! The calls of a log, each write joined with its outcome.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::net::IpAddr;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::Verification;
use super::lines::Lines;
use crate::chain::Record;
use crate::{Action, Decision, Error, Kind, Outcome, Result, Traffic};

/// One call as it is read back: the fields of its [`crate::Entry`], and what the log adds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub seq: u64,
    #[serde(serialize_with = "in_milliseconds")]
    pub time: Timestamp,
    pub agent: String,
    pub method: String,
    pub host: String,
    pub path: String,
    pub operation: Option<String>,
    pub repository: Option<String>,
    pub decision: Decision,
    pub reason: Option<String>,
    pub rule: Option<String>,
    pub approval: Option<String>,
    /// For a write, the status of its outcome.
    pub status: Option<u16>,
    #[serde(default)]
    pub kind: Kind,
    #[serde(default)]
    pub write: bool,
    /// Whether a checkpoint by a trusted key covers the call and its outcome.
    #[serde(skip_deserializing)]
    pub signed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub always_ask: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_read: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strangers: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::entry::is_zero")]
    pub withheld: u32,
    /// Set where this stands for so many refusals that were only counted. It then has no `seq`.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    #[serde(default, skip_serializing)]
    metered: bool,
    /// The bytes of a tunnel that has closed.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<serde_json::Value>>,
    /// Set for every write that was to be forwarded. It is empty if the log has none for it.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Box<Outcome>>,
}

impl Call {
    /// One for each reason of a log's refusals that came too fast to be recorded singly.
    pub fn counted_in(log: &Verification) -> impl Iterator<Item = Self> {
        log.counted.iter().map(|(reason, count)| Self {
            time: log.ended.or(log.started).unwrap_or_default(),
            agent: log.subject().0.to_owned(),
            reason: Some(reason.clone()),
            count: Some(*count),
            signed: log.trusted_lines() > 0 && log.unsigned_lines() == 0,
            ..Self::default()
        })
    }

    /// The method and the address, without the usual host: `GET /user`, `CONNECT example.com:443`.
    pub fn request(&self) -> String {
        let host = if self.host == "api.github.com" && !self.path.is_empty() { "" } else { &self.host };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        [&self.method, " ", host, &port, &self.path].concat().trim_start().to_owned()
    }

    /// The reason that refused it, or else the rule that admitted it.
    pub fn grounds(&self) -> &str {
        self.reason.as_deref().or(self.rule.as_deref()).unwrap_or_default()
    }
}

/// The iterator of [`crate::LogFile::calls`].
pub struct Calls<'a> {
    path: &'a Path,
    found: &'a Verification,
    lines: Lines<'a>,
    joiner: Joiner,
    ended: bool,
}

impl<'a> Calls<'a> {
    pub(super) fn new(path: &'a Path, file: &'a File, found: &'a Verification) -> Self {
        let lines = Lines::new(file, found.length);
        Self { path, found, lines, joiner: Joiner::new(HELD_BYTES), ended: false }
    }

    fn read_line(&mut self) -> Result<()> {
        let (path, found) = (self.path, self.found);
        match self.lines.next().map_err(Error::file("read", path))? {
            Some(line) if Record::of(line).is_some_and(|(seq, _)| seq <= found.last_good_line()) => {
                self.joiner.push(line, found.trusted_lines()).map_err(|problem| Error::invalid(path, problem))
            }
            _ => {
                self.ended = true;
                Ok(())
            }
        }
    }
}

impl Iterator for Calls<'_> {
    type Item = Result<Call>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.ended {
            if let Some(call) = self.joiner.pop() {
                return Some(Ok(call));
            }
            if let Err(error) = self.read_line() {
                self.ended = true;
                return Some(Err(error));
            }
        }
        self.joiner.pop_at_end().map(Ok)
    }
}

/// Holds calls back until the writes before them have their outcomes, so that they come out in order.
pub struct Joiner {
    queue: VecDeque<Held>,
    bytes: usize,
    /// Past this many bytes, a slow write steps aside and comes out later, when its outcome does.
    limit: usize,
    /// Whether a tunnel also comes out at once, without its traffic.
    is_eager: bool,
    aside: BTreeMap<u64, Call>,
}

struct Held {
    call: Call,
    bytes: usize,
    waiting: bool,
}

impl Joiner {
    pub fn new(limit: usize) -> Self {
        Self { queue: VecDeque::new(), bytes: 0, limit, is_eager: false, aside: BTreeMap::new() }
    }

    /// For a log that is being written, where nothing may wait behind a slow call.
    pub fn eager() -> Self {
        Self { is_eager: true, ..Self::new(0) }
    }

    /// Takes any line of a log, of which the first `signed_lines` are signed.
    pub fn push(&mut self, line: &[u8], signed_lines: u64) -> std::result::Result<(), String> {
        let Some((seq, record @ (Record::Call | Record::Intent | Record::Outcome | Record::Counts))) =
            Record::of(line)
        else {
            return Ok(());
        };
        let malformed = |error: &dyn std::fmt::Display| {
            format!("line {seq} is malformed: {}", sandbox_common::text::visible(&error.to_string()))
        };
        // Checking the whole line once is faster than leaving the parser to check each string.
        let text = str::from_utf8(line).map_err(|error| malformed(&error))?;
        let signed = seq <= signed_lines;
        if record == Record::Outcome {
            let OutcomeRecord { intent, outcome } =
                serde_json::from_str(text).map_err(|error| malformed(&error))?;
            if let Some(call) = self.complete(intent, signed) {
                (call.status, call.outcome) = (outcome.status, Some(Box::new(outcome)));
            }
            return Ok(());
        }
        if record == Record::Counts {
            if let Ok(TrafficRecord { tunnel, sent, received }) = serde_json::from_str(text)
                && let Some(call) = self.complete(tunnel, signed)
            {
                call.traffic = Some(Traffic { sent, received });
            }
            return Ok(());
        }
        let mut call: Call = serde_json::from_str(text).map_err(|error| malformed(&error))?;
        let waiting = record == Record::Intent || call.metered;
        (call.signed, call.outcome) = (signed, (record == Record::Intent).then(Box::default));
        if call.metered && self.is_eager {
            self.queue.push_back(Held { call: call.clone(), bytes: 0, waiting: false });
        }
        self.bytes += line.len();
        self.queue.push_back(Held { call, bytes: line.len(), waiting });
        Ok(())
    }

    /// The next call that need not wait.
    pub fn pop(&mut self) -> Option<Call> {
        loop {
            let held = self.queue.pop_front_if(|held| !held.waiting || self.bytes > self.limit)?;
            self.bytes -= held.bytes;
            if !held.waiting {
                return Some(held.call);
            }
            self.aside.insert(held.call.seq, held.call);
        }
    }

    /// The next call, when no more outcomes will come.
    pub fn pop_at_end(&mut self) -> Option<Call> {
        if self.is_eager {
            self.aside.retain(|_, call| !call.metered);
        }
        self.aside.pop_first().map(|(_, call)| call).or_else(|| Some(self.queue.pop_front()?.call))
    }

    /// The call on line `seq`, which now waits no longer.
    fn complete(&mut self, seq: u64, signed: bool) -> Option<&mut Call> {
        let held = match self.aside.remove(&seq) {
            Some(call) => self.queue.push_front_mut(Held { call, bytes: 0, waiting: true }),
            None => self.queue.iter_mut().rfind(|held| held.call.seq == seq && held.waiting)?,
        };
        (held.call.signed, held.waiting) = (signed, false);
        Some(&mut held.call)
    }
}

#[derive(Deserialize)]
struct TrafficRecord {
    tunnel: u64,
    sent: u64,
    received: u64,
}

#[derive(Deserialize)]
pub struct OutcomeRecord {
    pub intent: u64,
    #[serde(flatten)]
    outcome: Outcome,
}

/// Times of one width sort as text.
fn in_milliseconds<S: Serializer>(time: &Timestamp, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

const HELD_BYTES: usize = 4 << 20;
