//! Health and Prometheus metrics, on a listener of their own.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_state::Table;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::connections::Connections;
use crate::config::Shared;
use sandbox_net::Body;
use sandbox_net::server::{self, Client, Handler, Server};

/// It has its own server, so it still answers while the gateway is full or draining.
pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>, connections: Arc<Connections>) {
    let (server, admin, slots) =
        (Server::new(), Arc::new(Admin { shared, connections }), Arc::new(Semaphore::new(CONNECTIONS)));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, server, admin) = (server::accept(&listener).await, server.clone(), admin.clone());
        tokio::spawn(async move {
            server.serve_http1(stream, admin).await;
            drop(slot);
        });
    }
}

struct Admin {
    shared: Arc<Shared>,
    connections: Arc<Connections>,
}

/// Why a call that the rules admit would not pass just now.
#[derive(Debug, thiserror::Error)]
enum Unhealthy {
    #[error("shutting down")]
    Draining,
    #[error("{0}")]
    Policy(String),
    #[error(transparent)]
    Log(#[from] sandbox_receipts::Error),
    #[error(transparent)]
    Store(#[from] sandbox_state::Error),
}

impl Handler for Admin {
    async fn answer(self: Arc<Self>, request: Request<Body>, _: Client) -> Response<Body> {
        let (status, text) = match request.uri().path() {
            "/metrics" => (StatusCode::OK, self.metrics().await),
            "/healthz" => match self.health().await {
                Ok(()) => (StatusCode::OK, "ok\n".into()),
                Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
            },
            _ => (StatusCode::NOT_FOUND, "There are /healthz and /metrics.\n".into()),
        };
        plain(status, text).map(Body::from)
    }

    fn turn_away(&self, refusal: Refusal) -> Response<Bytes> {
        plain(StatusCode::BAD_REQUEST, refusal.message)
    }
}

impl Admin {
    async fn health(&self) -> Result<(), Unhealthy> {
        let config = &self.shared.config;
        if self.shared.server.draining.is_cancelled() {
            return Err(Unhealthy::Draining);
        }
        if let Some(problem) = config.live.problem() {
            return Err(Unhealthy::Policy(problem.to_string()));
        }
        config.log.ready()?;
        config.store.get(Table::Credentials, "health").await?;
        Ok(())
    }

    async fn metrics(&self) -> String {
        let (tally, is_healthy) = (self.shared.counter.tally(), self.health().await.is_ok());
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: &[(String, u64)]| {
            let _ = writeln!(text, "# HELP sandbox_{name} {help}\n# TYPE sandbox_{name} {kind}");
            for (labels, value) in samples {
                let _ = writeln!(text, "sandbox_{name}{labels} {value}");
            }
        };
        let one = |value| [(String::new(), value)];
        let refused = |reason: &Reason| {
            (format!("{{reason=\"{reason}\"}}"), tally.refused.get(reason).copied().unwrap_or_default())
        };
        family("calls_admitted_total", "counter", "Calls that were admitted.", &one(tally.admitted));
        family(
            "calls_refused_total",
            "counter",
            "Calls that were refused.",
            &Reason::ALL.iter().map(refused).collect::<Vec<_>>(),
        );
        family("connections", "gauge", "Open connections.", &one(self.connections.count() as u64));
        family(
            "receipts_bytes",
            "gauge",
            "The size of the current log.",
            &one(self.shared.config.log.size()),
        );
        family("healthy", "gauge", "1 if /healthz answers 200.", &one(is_healthy.into()));
        text
    }
}

fn plain(status: StatusCode, text: String) -> Response<Bytes> {
    let mut reply = Response::new(text.into());
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    reply
}

const CONNECTIONS: usize = 64;
