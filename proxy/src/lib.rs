//! The request pipeline, the gateway, and the one module that sends credentials.
//!
//! Calls arrive from [`Inside`] a sandbox or at a [`Gateway`]. Both hand them to the one pipeline.

#![forbid(unsafe_code)]

mod caller;
pub mod dry_run;
mod forward;
mod gateway;
mod identify;
mod inside;
mod lease;
mod lookup;
mod oversight;
mod pipeline;
mod receipt;
mod retries;
mod tally;
pub mod token;
mod write;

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

use sandbox_net::Client;
use sandbox_net::budget::Budget;
use sandbox_net::server::Server;
use sandbox_net::upstream::Upstream;

use self::caller::Caller;
pub use self::gateway::Gateway;
pub use self::inside::{AttachedKey, Dialer, Inside};
pub use self::oversight::Oversight;
use self::tally::Counter;
pub use self::tally::{Example, Tally};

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
    pub oversight: Arc<Oversight>,
    /// Where large bodies wait, in files with no name, while they are checked.
    pub spool_folder: PathBuf,
}

/// What every agent's calls share.
struct Shared {
    config: Config,
    server: Server,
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
            Shared { config, server: Server::new(), upstream: Upstream::new(), counter: Counter::default() };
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
        self.shared.server.draining.cancel();
        self.shared.server.tasks.close();
        let _ = tokio::time::timeout(patience, self.shared.server.tasks.wait()).await;
    }

    /// Drops every connection, waits for the outcomes of writes that are under way, and gives up tokens.
    pub async fn finish(&self) -> Tally {
        self.shared.server.closing.cancel();
        self.drain(LAST_WRITES).await;
        if let Some(inbox) = self.shared.config.oversight.inbox() {
            inbox.finish().await;
        }
        let callers: Vec<_> = self.callers.0.lock().values().cloned().collect();
        futures_util::future::join_all(callers.iter().map(|caller| caller.token.revoke())).await;
        self.shared.counter.tally()
    }

    /// The caller of a run, which has the server's one budget of memory to itself.
    fn caller(&self, agent: &str) -> Arc<Caller> {
        self.callers.get(&self.shared, agent, || self.shared.server.memory.clone())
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
    format!("sbx_{}", sandbox_common::random::hex::<24>())
}

/// GitHub itself gives up on a call after ten seconds.
const LAST_WRITES: Duration = Duration::from_secs(15);
