//! What the judge answers.

use std::sync::Arc;

use super::alerts::Alert;
use super::rules::Grounds;
use crate::call::{Action, Call, Need, Quota, Refusal, Request};
use crate::{ApprovalMode, Operation, Repository, Rule};

/// The judge's answer.
#[derive(Debug)]
pub enum Verdict {
    /// The call must not be sent.
    Refuse(Refusal),
    /// The verdict depends on these facts.
    Need(Vec<Need>),
    /// Rules and guardrails admit the call, but it needs an approval.
    Ask(Ask),
    /// The call may be sent.
    Permit(Permit),
}

/// What must be approved.
#[derive(Clone, Debug)]
pub struct Ask {
    /// The strictest mode among the questions. Never `Skip`.
    pub mode: ApprovalMode,
    /// Each write that asks, once for each operation and repository. One approval answers them all.
    pub questions: Vec<Question>,
    /// What `always_ask` has found.
    pub alerts: Vec<Alert>,
}

/// One operation in one repository that needs an approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    /// The operation, which may be one that the call only implies, such as `git/force-push`.
    pub operation: Operation,
    /// Its repository.
    pub repository: Option<Repository>,
    /// How it may be approved.
    pub mode: ApprovalMode,
    /// Whether its call has an [`Alert`], so that no answer about another write covers it.
    pub always_asks: bool,
}

/// Who cleared a write that had to ask.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    /// A person, with a note for the receipt: who, and which request.
    Person(String),
    /// The decision model, with its reason.
    Model(String),
    /// Nobody: the write is part of a dry run, and is not sent.
    DryRun,
}

/// Leave to send one request. Only the judge can make one.
#[derive(Debug)]
pub struct Permit {
    pub(super) call: Arc<Call>,
    pub(super) pinned: Option<Box<Request>>,
    pub(super) grounds: Grounds,
    pub(super) repository: Option<Repository>,
    pub(super) carries_token: bool,
    pub(super) approval: Option<Approval>,
    pub(super) serialised_on: Vec<Repository>,
    pub(super) implied: Vec<Action>,
    pub(super) quotas: Vec<Quota>,
}

impl Permit {
    /// The request to send: the call's own, tied to the commits that were checked.
    pub fn request(&self) -> &Request {
        self.pinned.as_deref().unwrap_or(&self.call.request)
    }

    /// The call that was judged.
    pub fn call(&self) -> &Arc<Call> {
        &self.call
    }

    /// What the call does beyond its own actions, such as a force push.
    pub fn implied(&self) -> &[Action] {
        &self.implied
    }

    /// What the call takes from `max_writes`. Count it, atomically, before it is sent.
    pub fn quotas(&self) -> &[Quota] {
        &self.quotas
    }

    /// The rule that admitted the call, unless `public_reads` did.
    pub fn rule(&self) -> Option<&Rule> {
        match &self.grounds {
            Grounds::Rule(rule) => Some(rule),
            Grounds::PublicRead => None,
        }
    }

    /// What admitted the call, as written in the policy.
    pub fn admitted_by(&self) -> &str {
        self.rule().map_or("public_reads", Rule::text)
    }

    /// The operation that names the call.
    pub fn operation(&self) -> Option<Operation> {
        self.call.operation()
    }

    /// The repository that names the call.
    pub fn repository(&self) -> Option<&Repository> {
        self.repository.as_ref()
    }

    /// Whether the call changes anything.
    pub fn is_write(&self) -> bool {
        self.call.is_write()
    }

    /// Whether the token is added. Public reads and signed URLs go without.
    pub fn carries_token(&self) -> bool {
        self.carries_token
    }

    /// Who cleared the call, if the policy wanted it asked.
    pub fn approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    /// The repositories, sorted, in which this call merges or retargets a pull request. Take each one's
    /// lock, judge again with fresh facts, and hold the locks until GitHub has answered: otherwise the
    /// agent could change the base between the check and the merge.
    pub fn serialised_on(&self) -> &[Repository] {
        &self.serialised_on
    }
}
