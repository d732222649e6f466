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
}

/// Judges a connection. `host` is in lower case.
pub fn judge_connection(policy: &InForce, host: &Arc<str>, port: u16) -> Result<ConnectionPermit, Refusal> {
    // No key travels in the clear, so there a credential's host would be a tunnel that nobody asked for.
    let is_for_key_only = port == 80
        && policy.agents().any(|agent| agent.ceiling.is_none() && agent.hosts.find(host, port).is_none());
    let Some(rule) = policy.host_rule(host, port).filter(|_| !is_for_key_only) else {
        let entry = host_entry(host, port);
        let refusal = Refusal::new(Reason::Host, format!("{entry} is not among this agent's hosts."));
        return Err(policy.refuses_tunnel(host, port, refusal.with_flag("--host", entry)));
    };
    Ok(ConnectionPermit { host: host.clone(), port, rule: rule.clone() })
}
