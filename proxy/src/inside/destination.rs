//! Where the agent meant to connect.

use std::sync::Arc;

use sandbox_policies::call::{Reason, Refusal};

/// A host and a port.
#[derive(Clone)]
pub(super) struct Destination {
    pub name: Arc<str>,
    pub port: u16,
}

impl Destination {
    /// Refuses a server name or a `Host` other than the name that was dialled.
    pub fn require_same(&self, claimed: &str) -> Result<(), Refusal> {
        if claimed.strip_suffix('.').unwrap_or(claimed).eq_ignore_ascii_case(&self.name) {
            return Ok(());
        }
        let message = format!(
            "The connection is to {}, but it asks for {claimed:?}. Connect to each host by its own name.",
            self.name
        );
        Err(Refusal::new(Reason::Host, message))
    }

    /// Takes out the host that a request names, and refuses any but this one.
    pub fn require_host(&self, head: &mut http::request::Parts) -> Result<(), Refusal> {
        if matches!(head.method, http::Method::CONNECT | http::Method::TRACE) {
            return Err(Refusal::malformed(format!("{} is never passed on.", head.method)));
        }
        let is_plain = |authority: &http::uri::Authority| !authority.as_str().contains('@');
        let authority = sandbox_net::headers::take_authority(head).filter(is_plain);
        let authority =
            authority.ok_or_else(|| Refusal::new(Reason::Host, "The request must name exactly one host."))?;
        let is_same_port = authority.port_u16().is_none_or(|port| port == self.port);
        self.require_same(if is_same_port { authority.host() } else { authority.as_str() })
    }
}

pub(super) const HTTPS: u16 = 443;
pub(super) const HTTP: u16 = 80;
