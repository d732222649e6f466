//! The proxy's life: it is made, serves, and finishes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use sandbox_common::tips::Tips;
use sandbox_net::Client;
use sandbox_net::server::Server;
use sandbox_net::upstream::Upstream;
use sandbox_policies::call::Request;

use crate::caller::{Caller, Callers};
use crate::config::{Config, Shared};
use crate::failure::bad_gateway;
use crate::gateway::Gateway;
use crate::inside::{AttemptLog, Inside};
use crate::pipeline;
use crate::programs::Programs;
use crate::retries::Retries;
use crate::tally::{Counter, Tally};
use crate::trail::{Past, Tracker};

/// The proxy of one run or gateway. It works on the tokio runtime of whoever calls it.
pub struct Proxy {
    shared: Arc<Shared>,
    callers: Arc<Callers>,
}

impl Proxy {
    /// A proxy that serves nothing yet.
    pub fn new(config: Config) -> Self {
        let (server, upstream, counter) = (Server::new(), Upstream::new(), Counter::default());
        let shared = Arc::new(Shared { config, server, upstream, counter, retries: Retries::default() });
        Self { callers: Arc::new(Callers::new(shared.clone())), shared }
    }

    /// Where GitHub has told an agent that its branches and tags stand. It grows as the run goes on.
    pub fn tips(&self, agent: &str) -> Tips {
        self.caller(agent).session.tips().clone()
    }

    /// Serves a sandbox until [`Proxy::finish`].
    pub fn serve(&self, inside: Inside, programs: Programs) -> io::Result<AttemptLog> {
        let caller = self.caller(&inside.agent);
        caller.recorder.programs.get_or_init(|| programs);
        inside.serve(caller)
    }

    /// Serves a gateway until [`Proxy::drain`].
    pub fn serve_gateway(&self, gateway: Gateway) {
        gateway.serve(self.shared.clone(), self.callers.clone());
    }

    /// Tells the judge what the agent has seen outside this proxy. `alerts_shown` are those that the reviewer
    /// has agreed to for its next write.
    pub fn resume(&self, agent: &str, past: Past, alerts_shown: Vec<String>) {
        let caller = self.caller(agent);
        caller.tracker.resume(past);
        *caller.alerts_shown.lock() = alerts_shown;
    }

    /// Takes one request through the whole pipeline, as the agent called `agent`.
    pub async fn call(&self, agent: &str, request: Request, client: Client) -> Response<Bytes> {
        let (head, body) = pipeline::call(&self.caller(agent), request, client).await.into_parts();
        match body.collect().await {
            Ok(body) => Response::from_parts(head, body.to_bytes()),
            Err(error) => bad_gateway(&error.to_string()),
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
        self.shared.config.approver.inbox.finish().await;
        futures_util::future::join_all(self.callers.all().iter().map(|caller| caller.sender.revoke())).await;
        self.shared.counter.tally()
    }

    /// The caller of a run, which has the server's one budget of memory to itself.
    fn caller(&self, agent: &str) -> Arc<Caller> {
        self.callers.get(agent, |shared| (shared.server.memory.clone(), Tracker::of_run()))
    }
}

/// GitHub itself gives up on a call after ten seconds.
const LAST_WRITES: Duration = Duration::from_secs(15);
