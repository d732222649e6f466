//! DNS, TLS, the request pipeline, the upstream pool and the gateway.
//!
//! Calls arrive from [`Inside`] a sandbox or at a [`Gateway`]. Both hand them to the one pipeline.

#![forbid(unsafe_code)]

pub mod approval;
mod authority;
mod body;
mod budget;
mod caller;
mod forward;
mod gateway;
mod headers;
mod identify;
mod inside;
mod intake;
mod lease;
mod lookup;
mod pipeline;
mod receipt;
pub mod shadow;
mod tally;
pub mod token;
mod upstream;
mod wire;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use sandbox_policies::Live;
use sandbox_policies::call::Request;
use sandbox_receipts::Log;
use sandbox_state::Store;

pub use self::authority::{Authority, AuthorityError};
use self::budget::Budget;
use self::caller::Caller;
pub use self::gateway::{Gateway, server_tls};
pub use self::inside::{AttachedKey, Dialer, Inside};
use self::tally::Counter;
pub use self::tally::{Example, Tally};
pub use self::upstream::{Upstream, UpstreamError};
pub use self::wire::Client;
use self::wire::Wire;

/// The proxy of one run or gateway. It works on the tokio runtime of whoever calls it.
pub struct Proxy {
    shared: Arc<Shared>,
    callers: Arc<Callers>,
}

/// What a [`Proxy`] judges by, and where it keeps things.
pub struct Config {
    pub live: Arc<Live>,
    pub log: Log,
    pub store: Arc<dyn Store>,
    pub oversight: Arc<approval::Oversight>,
    /// Where large bodies wait, in files with no name, while they are checked.
    pub spool_folder: PathBuf,
}

/// What every agent's calls share.
struct Shared {
    config: Config,
    wire: Wire,
    upstream: Upstream,
    counter: Counter,
}

/// The agents that have made a call.
#[derive(Default)]
struct Callers(Mutex<HashMap<String, Arc<Caller>>>);

impl Proxy {
    /// A proxy that serves nothing yet.
    pub fn new(config: Config) -> Self {
        let shared =
            Shared { config, wire: Wire::new(), upstream: Upstream::new(), counter: Counter::default() };
        Self { shared: Arc::new(shared), callers: Arc::default() }
    }

    /// Takes one request through the whole pipeline, as the agent called `agent`.
    pub async fn call(&self, agent: &str, request: Request, client: Client) -> Response<Bytes> {
        let (head, body) = self.caller(agent).call(request, client).await.into_parts();
        match body.collect().await {
            Ok(body) => Response::from_parts(head, body.to_bytes()),
            Err(error) => forward::bad_gateway(&error.to_string()),
        }
    }

    /// Takes no more connections, and gives the calls in progress this long to end.
    pub async fn drain(&self, patience: Duration) {
        self.shared.wire.draining.cancel();
        self.shared.wire.tasks.close();
        let _ = tokio::time::timeout(patience, self.shared.wire.tasks.wait()).await;
    }

    /// Drops every connection, waits for the outcomes of writes that are under way, and gives up tokens.
    pub async fn finish(&self) -> Tally {
        self.shared.wire.closing.cancel();
        self.drain(LAST_WRITES).await;
        if let Some(desk) = self.shared.config.oversight.desk() {
            desk.finish().await;
        }
        let callers: Vec<_> = self.callers.0.lock().values().cloned().collect();
        futures_util::future::join_all(callers.iter().map(|caller| caller.token.revoke())).await;
        self.shared.counter.tally()
    }

    /// The caller of a run, which has the wire's one budget of memory to itself.
    fn caller(&self, agent: &str) -> Arc<Caller> {
        self.callers.get(&self.shared, agent, || self.shared.wire.memory.clone())
    }
}

impl Callers {
    fn get(&self, shared: &Arc<Shared>, agent: &str, memory: impl FnOnce() -> Budget) -> Arc<Caller> {
        let mut callers = self.0.lock();
        if let Some(caller) = callers.get(agent) {
            return caller.clone();
        }
        callers
            .entry(agent.to_owned())
            .or_insert(Arc::new(Caller::new(shared.clone(), agent, memory())))
            .clone()
    }
}

/// A fresh value for an agent to use in place of a real credential.
pub fn new_credential() -> String {
    format!("sbx_{}", random_hex::<24>())
}

/// `N` random bytes, in hexadecimal.
pub fn random_hex<const N: usize>() -> String {
    hex::encode(random::<N>())
}

#[expect(
    deprecated,
    reason = "the alternative, aws-lc-rs, spends 30 ms or more of every run on seeding itself"
)]
fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // By default P-384 comes first, which costs twenty times what X25519 does.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let mut provider = rustls::crypto::CryptoProvider { kx_groups, ..default_provider() };
    provider
        .cipher_suites
        .sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.into()
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .expect("the kernel gives random bytes");
    bytes
}

/// GitHub itself gives up on a call after ten seconds.
const LAST_WRITES: Duration = Duration::from_secs(15);
