//! Records what the kernel has refused for us: datagrams, and connections that no listener got.

use std::net::SocketAddr;
use std::sync::Arc;

use http::Method;
use sandbox_policies::call::{Reason, Refusal};

use super::network::Network;

/// Writes the receipts of one sandbox's attempts, from any thread.
pub struct AttemptLog(pub(super) Arc<Network>);

impl AttemptLog {
    pub fn record(&self, address: SocketAddr, is_udp: bool) {
        let (to, is_named) = self.0.destination_at(address);
        let mut receipt = self.0.receipt(&to);
        let message = if is_udp {
            receipt.method = Method::from_bytes(b"UDP").unwrap_or_default();
            format!("UDP never leaves the sandbox, so nothing went to {}.", to.name)
        } else if is_named {
            format!("Port {} of {} was not among this agent's hosts when the run began.", to.port, to.name)
        } else {
            bare_address(&to.name)
        };
        self.0.caller.recorder.refuse(&receipt, Refusal::new(Reason::Host, message));
    }
}

pub(super) fn bare_address(address: &str) -> String {
    format!("{address} is a bare address, which is never reachable. Connect by name.")
}
