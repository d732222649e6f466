//! Everything that must admit one agent's calls just now.

use std::sync::Arc;

use serde_json::Value;

use crate::call::{Reason, Refusal};
use crate::{Agent, Bound, HostRule, Operation, Repository, RuleMatch};

/// What a call is judged by.
#[derive(Debug)]
pub struct InForce {
    /// The agent as the file has it now.
    pub current: Arc<Agent>,
    /// The agent as it was at the start, if that must admit each call too.
    pub starting: Option<Arc<Agent>>,
    /// What each ceiling leaves of the agent.
    pub ceilings: Vec<Agent>,
    /// How often the file or a ceiling has changed.
    pub version: u64,
}

impl InForce {
    /// One agent, with no earlier version.
    pub fn only(agent: Arc<Agent>) -> Self {
        Self { current: agent, starting: None, ceilings: Vec::new(), version: 0 }
    }

    /// Each version that must admit a call. The ceilings come last, so they are blamed only for their own refusals.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> + Clone {
        std::iter::once(&*self.current).chain(self.starting.as_deref()).chain(&self.ceilings)
    }

    /// Whether `repository` is within `repos` or `read_repos`, or there are neither.
    pub fn covers(&self, repository: &Repository) -> bool {
        self.agents().all(|agent| agent.covers(repository))
    }

    /// Whether the rules, apart from `repos`, admit `operation`. It grants nothing: only the judge does.
    pub fn admits(&self, operation: Operation, repository: Option<&Repository>) -> bool {
        let decide =
            |agent: &Agent| agent.rules.decide(&http::Method::GET, None, Some(operation), repository);
        self.agents().all(|agent| matches!(decide(agent), RuleMatch::Admit(_)))
    }

    /// Whether `repos` or `read_repos` is set.
    pub fn is_bounded(&self) -> bool {
        self.agents().any(|agent| agent.readable.is_bounded())
    }

    /// The entry that admits a host. Of two, it is the one that vouches for less.
    pub fn host_rule(&self, name: &str, port: u16) -> Option<&HostRule> {
        self.agents()
            .map(|agent| agent.host_rule(name, port))
            .min_by_key(|rule| rule.map(|rule| rule.is_exact))?
    }

    /// `refusal`, in the name of the first version for which `is_to_blame` holds.
    pub fn blame(&self, refusal: Refusal, is_to_blame: impl Fn(&Agent) -> bool) -> Refusal {
        self.agents().find(|agent| is_to_blame(agent)).unwrap_or(&self.current).refuses(refusal)
    }

    /// The refusal of a host for which [`Self::host_rule`] has no entry.
    pub fn refuses_tunnel(&self, name: &str, port: u16, refusal: Refusal) -> Refusal {
        let blamed = || self.blame(refusal, |agent| agent.host_rule(name, port).is_none());
        self.refuses_console(name, port).unwrap_or_else(blamed)
    }

    /// The refusal of the policy's console, if that is at this host. No flag would lift it.
    pub(crate) fn refuses_console(&self, name: &str, port: u16) -> Option<Refusal> {
        let message = || format!("{name} is the sandbox's own console, which no agent may reach.");
        self.agents().any(|agent| agent.is_console(name, port)).then(|| Refusal::new(Reason::Host, message()))
    }

    /// Refuses if a ceiling admits nothing at all just now, as one does that excludes a port of the run.
    pub fn require_open(&self) -> Result<(), Refusal> {
        let closed = self.ceilings.iter().find(|agent| matches!(agent.ceiling, Some(Bound::Closed(_))));
        closed.map_or(Ok(()), |agent| Err(agent.refuses(Refusal::new(Reason::Ceiling, ""))))
    }

    /// What a log says after a change: the agent's settings, and each ceiling's digest.
    pub fn effective(&self) -> Value {
        let mut effective = self.current.effective();
        let describe = |agent: &Agent| match agent.ceiling.as_ref()? {
            Bound::Of { record, .. } => Some((**record).clone()),
            Bound::Closed(why) => Some(serde_json::json!({ "closed": why })),
        };
        if !self.ceilings.is_empty() {
            effective["ceilings"] = self.ceilings.iter().filter_map(describe).collect();
        }
        effective
    }

    /// What the agent may do, for the agent to read.
    pub fn summary(&self) -> String {
        let caveat =
            "The operator has also set a ceiling. It may refuse what is allowed here, or make a write ask.\n";
        self.current.summary() + if self.ceilings.is_empty() { "" } else { caveat }
    }

    /// The hourly cap.
    pub fn calls_per_hour(&self) -> u32 {
        self.agents().map(|agent| agent.calls_per_hour).min().unwrap_or_default()
    }
}
