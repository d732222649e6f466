//! What a log says about its run at the start.

use serde::{Deserialize, Serialize};

use crate::bodies::Bodies;
use crate::checkpoint::Signer;
use crate::{Ci, Context};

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
    /// Each ceiling in force, with its `file` and `sha256`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceilings: Vec<serde_json::Value>,
    /// The commit that the workspace was at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// For `apply`, the run that deferred the writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred_by: Option<String>,
    /// For the log of a `sandbox agents` command, what it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub act: Option<Act>,
    #[serde(default = "Bodies::digests")]
    pub bodies: Bodies,
}

/// A change to an agent's standing. The log's exit status says whether it took effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Act {
    /// `issue`, `adopt`, `revoke`, `suspend`, `kill` or `resume`.
    pub verb: String,
    /// `*` stands for every agent.
    pub agent: String,
    /// The id of the credential that is issued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    /// The person who did it through the console.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    #[serde(flatten)]
    pub opening: Opening,
}
