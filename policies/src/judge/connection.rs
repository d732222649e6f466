//! Connections to hosts that are not GitHub's: tunnels, and those that get an attached key.

use std::sync::Arc;

use crate::call::{Reason, Refusal};
use crate::{HostRule, InForce, host_entry};

/// Leave to connect to one host and port. Only the judge can make one.
#[derive(Debug)]
pub struct ConnectionPermit {
    host: Arc<str>,
    port: u16,
    rule: HostRule,
    is_for_key_only: bool,
}

impl ConnectionPermit {
    pub fn host(&self) -> &Arc<str> {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The entry that admits the host.
    pub fn rule(&self) -> &HostRule {
        &self.rule
    }

    /// Whether only a credential admits the host, so that nothing may go there but under that credential's rules.
    pub fn is_for_key_only(&self) -> bool {
        self.is_for_key_only
    }
}

/// Judges a connection. `host` is in lower case.
pub fn judge_connection(policy: &InForce, host: &Arc<str>, port: u16) -> Result<ConnectionPermit, Refusal> {
    let is_for_key_only =
        policy.agents().any(|agent| agent.ceiling.is_none() && agent.hosts.find(host, port).is_none());
    // No key travels in the clear.
    let Some(rule) = policy.host_rule(host, port).filter(|_| !(is_for_key_only && port == 80)) else {
        let entry = host_entry(host, port);
        let refusal = Refusal::new(Reason::Host, format!("{entry} is not among this agent's hosts."));
        return Err(policy.refuses_tunnel(host, port, refusal.with_flag("--host", entry)));
    };
    Ok(ConnectionPermit { host: host.clone(), port, rule: rule.clone(), is_for_key_only })
}
