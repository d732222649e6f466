//! What is kept of one log. Its size is bounded, however many calls there are.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;
use std::path::Path;

use jiff::Timestamp;
use sandbox_common::text::shorten;
use sandbox_receipts::{Call, Decision, Kind, Status, Verification};
use serde::Serialize;
use serde_json::{Value, json};

use crate::digest::digest;

#[derive(Clone, Default, Serialize)]
pub struct Run {
    /// Names the file, since a log can claim any run's name.
    pub id: String,
    #[serde(skip)]
    pub is_live: bool,
    pub started: Option<Timestamp>,
    ended: Option<Timestamp>,
    name: String,
    /// A gateway has many.
    agents: BTreeSet<String>,
    command: String,
    task: Option<String>,
    status: Status,
    verdict: String,
    exit_status: Option<i32>,
    calls: u64,
    writes: u64,
    refused: u64,
    /// The refusals that have no record of their own.
    counted: u64,
    #[serde(skip)]
    repositories_read: BTreeSet<String>,
    /// What its calls name, in lower case.
    #[serde(skip)]
    words: BTreeSet<Box<str>>,
    /// This and `latest` are kept only while it is live.
    #[serde(skip)]
    refusals: Vec<Refusals>,
    #[serde(skip)]
    latest: VecDeque<Call>,
}

/// Refusals that one fix would lift, or that have none and are alike.
#[derive(Clone, Serialize)]
struct Refusals {
    reason: String,
    fix: Option<String>,
    example: String,
    message: Option<String>,
    count: u64,
}

impl Run {
    pub fn new(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { id: format!("{:.32}", digest(path.as_os_str().as_encoded_bytes())), name, ..Self::default() }
    }

    pub fn unreadable(path: &Path, cause: &impl Display) -> Self {
        Self { status: Status::Altered, verdict: cause.to_string(), ..Self::new(path) }
    }

    pub fn add(&mut self, mut call: Call) {
        self.writes += u64::from(call.outcome.is_some());
        if self.agents.len() < MOST_NAMES && !call.agent.is_empty() && !self.agents.contains(&call.agent) {
            self.agents.insert(brief(&call.agent));
        }
        if call.decision == Decision::Refuse {
            self.add_refusal(&call);
        } else if let Some(repository) = &call.repository
            && (call.kind, call.write) == (Kind::Call, false)
            && self.repositories_read.len() < MOST_NAMES
        {
            self.repositories_read.insert(brief(repository));
        }
        self.add_words(&call);
        // One push takes enough look-ups to crowd out all else.
        if call.kind != Kind::Lookup {
            self.latest.truncate(LATEST - 1);
            call.input = None;
            self.latest.push_front(call);
        }
    }

    /// Takes in what verifying has found so far.
    pub fn describe(&mut self, found: &Verification, is_live: bool) {
        let (agent, command) = found.subject();
        self.agents.extend(Some(brief(agent)).filter(|agent| !agent.is_empty()));
        if let Some(header) = &found.header {
            (self.name, self.task) = (brief(found.run()), header.opening.task.as_deref().map(brief));
        }
        (self.command, self.status, self.verdict) = (brief(&command), found.status, found.to_string());
        (self.started, self.ended, self.exit_status) = (found.started, found.ended, found.exit_status);
        self.counted = found.counted.values().fold(0, |sum: u64, count| sum.saturating_add(*count));
        (self.calls, self.is_live) = (found.calls, is_live);
        if !is_live {
            (self.refusals, self.latest) = Default::default();
        }
        let own =
            [&self.name, &self.command, &found.status.to_string()].map(|text| text.to_lowercase().into());
        self.words.extend(own);
        self.words.extend(self.agents.iter().chain(&self.task).map(|text| text.to_lowercase().into()));
    }

    /// `word` is in lower case.
    pub fn mentions(&self, word: &str) -> bool {
        self.words.iter().any(|text| text.contains(word))
    }

    pub fn in_brief(&self) -> Value {
        json!(self)
    }

    pub fn in_full(&self) -> Value {
        let row = |call: &Call| {
            json!({
                "seq": call.seq, "time": call.time, "agent": brief(&call.agent), "decision": call.decision,
                "operation": call.operation.as_deref().map(brief), "repository": call.repository.as_deref().map(brief),
                "status": call.status, "write": call.write, "request": brief(&call.request()),
                "grounds": brief(call.grounds()), "approval": call.approval.as_deref().map(brief),
                "outcome": call.outcome.as_ref().map(|outcome| brief(&outcome.to_string())),
            })
        };
        let mut run = self.in_brief();
        (run["refusals"], run["latest"]) = (json!(self.refusals), self.latest.iter().map(row).collect());
        run
    }

    /// What helps to judge a request of the run called `name`.
    pub fn context(&self, name: &str) -> Option<Value> {
        // What one of a gateway's agents has read says nothing of another.
        let read = Some(&self.repositories_read).filter(|_| self.agents.len() == 1);
        (self.name == name && self.status <= Status::Unfinished)
            .then(|| json!({ "task": self.task, "command": self.command, "repositories_read": read }))
    }

    fn add_refusal(&mut self, call: &Call) {
        self.refused += 1;
        let (reason, example, fix) = (brief(call.grounds()), brief(&call.request()), call.fix.clone());
        let is_alike =
            |it: &Refusals| it.reason == reason && it.fix == fix && (fix.is_some() || it.example == example);
        let earlier = self.refusals.iter().position(is_alike).map(|place| self.refusals.remove(place));
        let count = earlier.map_or(0, |earlier| earlier.count) + 1;
        self.refusals.truncate(LATEST_REFUSALS - 1);
        self.refusals.insert(0, Refusals { reason, fix, example, message: call.message.clone(), count });
    }

    fn add_words(&mut self, call: &Call) {
        let outcome = call.outcome.as_deref();
        let refs = outcome.iter().flat_map(|outcome| &outcome.refs);
        let named = [&call.repository, &call.operation, &call.reason, &call.approval].into_iter().flatten();
        let changed = refs.flat_map(|update| [Some(&update.name), update.new.as_ref()]).flatten();
        let url = outcome.and_then(|outcome| outcome.url.as_ref());
        for text in named.chain(changed).chain(url).chain([&call.host]) {
            if self.words.len() < MOST_WORDS && !self.words.contains(text.as_str()) {
                self.words.insert(brief(text).to_lowercase().into());
            }
        }
    }
}

fn brief(text: &str) -> String {
    shorten(text, LONGEST_TEXT).into_owned()
}

const LATEST: usize = 50;
const LATEST_REFUSALS: usize = 8;
const MOST_NAMES: usize = 100;
const MOST_WORDS: usize = 1000;
const LONGEST_TEXT: usize = 300;
