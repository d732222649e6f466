//! Who ran the sandbox, where, and as whom on GitHub.

use std::env;

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::unistd::{Uid, User, gethostname};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The process that wrote a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub user: String,
    pub uid: u32,
    pub machine: Option<String>,
    pub folder: Option<String>,
    pub sandbox_version: String,
}

impl Context {
    pub(crate) fn here() -> Self {
        Self {
            user: person(),
            uid: Uid::current().as_raw(),
            machine: gethostname().ok().map(|name| name.to_string_lossy().into_owned()),
            folder: env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
            sandbox_version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}

/// The name of the user who runs this process.
pub fn person() -> String {
    let uid = Uid::current();
    User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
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
    pub actor: Option<String>,
    /// Who started this attempt, which for a re-run may be another than `actor`.
    pub triggering_actor: Option<String>,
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
            actor: variable("GITHUB_ACTOR"),
            triggering_actor: variable("GITHUB_TRIGGERING_ACTOR"),
        })
    }
}

/// The token with which an agent's calls are sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub agent: String,
    /// The name by which GitHub's audit log knows the token.
    pub hashed_token: String,
    /// The App that it was minted for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
}

impl Identity {
    pub fn new(agent: &str, token: &str, app: Option<&str>) -> Self {
        let hashed_token = BASE64_STANDARD.encode(Sha256::digest(token));
        Self { agent: agent.to_owned(), hashed_token, app: app.map(str::to_owned) }
    }
}
