//! What verifying a log finds.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::{Changes, Header, Identity, Summary};

/// The verdict on a log, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Closed, and signed to the end by a trusted key.
    Complete,
    /// Intact as far as it goes: the run is going on, was killed, or its log was cut off.
    #[default]
    Unfinished,
    /// Consistent, but signed by a key that is not trusted.
    Untrusted,
    /// Not what its signer wrote.
    Altered,
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Complete => "complete",
            Self::Unfinished => "unfinished",
            Self::Untrusted => "untrusted",
            Self::Altered => "altered",
        })
    }
}

/// The first thing that is wrong with an altered log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    pub line: u64,
    pub problem: String,
}

/// What verifying a log found. In an altered log, it describes the lines before the fault.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    pub status: Status,
    pub fault: Option<Fault>,
    /// None if the file ends, or goes wrong, within its first line.
    pub header: Option<Header>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub exit_status: Option<i32>,
    /// The last good checkpoint. Records after it are unsigned.
    pub signed: Option<Summary>,
    /// The final root of the log that this one continues.
    pub follows: Option<Summary>,
    pub lines: u64,
    /// How many calls have a record.
    pub calls: u64,
    /// The refusals that were only counted, by reason.
    pub counted: BTreeMap<String, u64>,
    pub policy_changes: u64,
    /// The first few tokens that calls were sent with.
    pub identities: Vec<Identity>,
    /// What the run did to its workspace, if that is known.
    pub workspace: Option<Changes>,
    /// Those of the reader's pinned roots that a checkpoint has.
    pub pinned_roots: Vec<String>,
    /// When the host key was retired, if it was.
    pub key_ended: Option<Timestamp>,
    /// The signed note of `signed`.
    pub(crate) note: String,
    /// The bytes of `lines`.
    pub(crate) length: u64,
}

impl Verification {
    /// The id of the run, or nothing if the log does not get that far.
    pub fn run(&self) -> &str {
        self.header.as_ref().map_or("", |header| &header.signer.run)
    }

    /// The agent and its command, for people. They are outside text.
    pub fn subject(&self) -> (&str, String) {
        let Some(Header { opening, .. }) = &self.header else { return ("", String::new()) };
        (opening.agent.as_deref().unwrap_or_default(), opening.command.join(" "))
    }

    /// Who ran it and where, for people: `ada on laptop in /home/ada/app`. It is outside text.
    pub fn origin(&self) -> String {
        let Some(Header { context, ci, opening, .. }) = &self.header else { return String::new() };
        let context = context.as_ref();
        let parts = [
            ("", context.map(|it| &it.user)),
            ("on ", context.and_then(|it| it.machine.as_ref())),
            ("in ", context.and_then(|it| it.folder.as_ref())),
            ("at commit ", opening.commit.as_ref()),
            ("for ", ci.as_ref().and_then(|ci| ci.triggering_actor.as_ref().or(ci.actor.as_ref()))),
            ("deferred by run ", opening.deferred_by.as_ref()),
        ];
        let said = parts.into_iter().filter_map(|(word, value)| Some(format!("{word}{}", value?)));
        said.collect::<Vec<_>>().join(" ")
    }

    /// How many lines the last good checkpoint covers.
    pub fn signed_lines(&self) -> u64 {
        self.signed.as_ref().map_or(0, |summary| summary.size)
    }

    /// The last line that may be shown: in an altered log, the one before the fault.
    pub(super) fn last_good_line(&self) -> u64 {
        self.fault.as_ref().map_or(self.lines, |fault| fault.line - 1)
    }

    /// How many lines a trusted key has signed, in a log with no fault.
    pub(super) fn trusted_lines(&self) -> u64 {
        if self.status <= Status::Unfinished { self.signed_lines() } else { 0 }
    }

    /// How many records come after the last good checkpoint.
    pub fn unsigned_lines(&self) -> u64 {
        self.lines.saturating_sub(self.signed.as_ref().map_or(0, |summary| summary.size + 1))
    }
}

/// The verdict with its grounds, in one line that is safe to print.
impl fmt::Display for Verification {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.header.as_ref().map(|header| header.signer.host_key.id()).unwrap_or_default();
        let calls = sandbox_common::text::count(self.calls, "call");
        match (&self.fault, self.status) {
            (Some(Fault { line, problem }), _) => {
                write!(formatter, "altered at line {line}: {}", sandbox_common::text::visible(problem))
            }
            (None, Status::Untrusted) if let Some(end) = self.key_ended => {
                write!(formatter, "untrusted: the run started after key {key} was retired, at {end:.0}")
            }
            (None, Status::Untrusted) => write!(
                formatter,
                "untrusted: signed by key {key}, which is not among the trusted keys; name its public key with --key"
            ),
            (None, Status::Complete) => write!(formatter, "complete: {calls}, signed by key {key}"),
            (None, _) => write!(
                formatter,
                "unfinished: intact as far as it goes ({calls}, {}); the run is still going, was killed, or \
                 its log was cut off",
                sandbox_common::text::count(self.unsigned_lines(), "unsigned record")
            ),
        }
    }
}
