//! What a log says about its run, at the start and at the end.

use std::{env, fmt};

use jiff::Timestamp;
use sandbox_common::random;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::checkpoint::Signer;

/// Names one run and its log: the UTC time of its start, and random bits. Ids sort by time as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId {
    started: Timestamp,
    suffix: [u8; 4],
}

impl RunId {
    /// The id of a run that starts now.
    pub fn generate() -> Result<Self> {
        Ok(Self { started: Timestamp::now(), suffix: random::bytes() })
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix =
            self.started.subsec_millisecond().unsigned_abs() << 22 | u32::from_be_bytes(self.suffix) >> 10;
        write!(formatter, "{}-{suffix:08x}", self.started.strftime("%Y%m%d-%H%M%S"))
    }
}

/// Names one record, and prints as `RUN:SEQ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceiptId {
    pub run: RunId,
    /// The record's line in the log, from 1.
    pub seq: u64,
}

impl fmt::Display for ReceiptId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.run, self.seq)
    }
}

/// What the caller knows about a run. It is stored as given, so take secrets out first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    /// None for a gateway, whose calls each name their own agent.
    pub agent: Option<String>,
    pub command: Vec<String>,
    pub task: Option<String>,
    /// None where nothing is isolated: `serve` and `apply`.
    pub enforcer: Option<String>,
    /// The effective policy.
    pub policy: serde_json::Value,
}

/// The first record of a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    #[serde(flatten)]
    pub signer: Signer,
    /// A random name for the state folder that numbers these runs.
    pub host_id: String,
    /// The run's place among that host's runs, from 1.
    pub number: u64,
    /// The run whose log this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ci: Option<Ci>,
    #[serde(flatten)]
    pub opening: Opening,
}

/// The GitHub Actions job that a run was part of, as its variables describe it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ci {
    pub repository: String,
    pub workflow: Option<String>,
    pub workflow_ref: Option<String>,
    pub job: Option<String>,
    pub run_id: String,
    pub run_attempt: Option<String>,
    pub commit: Option<String>,
}

impl Ci {
    pub(crate) fn from_environment() -> Option<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Some(Self {
            run_id: variable("GITHUB_RUN_ID")?,
            repository: variable("GITHUB_REPOSITORY")?,
            workflow: variable("GITHUB_WORKFLOW"),
            workflow_ref: variable("GITHUB_WORKFLOW_REF"),
            job: variable("GITHUB_JOB"),
            run_attempt: variable("GITHUB_RUN_ATTEMPT"),
            commit: variable("GITHUB_SHA"),
        })
    }
}

/// What a checkpoint signs. The last one of a closed log pins all of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub run: String,
    /// How many lines the root covers.
    pub size: u64,
    /// The root of the Merkle tree, in base64.
    pub root: String,
}
