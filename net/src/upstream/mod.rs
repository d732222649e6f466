//! Connections to the world outside: checked addresses, verified TLS and a pool.

mod address;
mod connector;
mod dial;

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};

pub use self::address::{Reach, ranges};
use self::connector::Connector;
pub use self::dial::{DialError, Route};
use crate::body::Body;
use crate::error::with_causes;

/// A pool of upstream connections. It never follows a redirect, and repeats only a request that was not sent.
#[derive(Clone)]
pub struct Upstream {
    multiplexed: Client<Connector, Body>,
    exclusive: Client<Connector, Body>,
}

/// How a request shares its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// HTTP/2 where the server has it.
    Multiplexed,
    /// HTTP/1.1: for upgrades, and for bulk transfers, where one slow reader would stall its neighbours.
    Exclusive,
}

/// Why no reply came.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    /// The name leads to an address that must not be dialled.
    #[error("{0}")]
    Forbidden(String),
    /// The request provably did not leave.
    #[error("{0}")]
    NotSent(String),
    /// The request may have arrived.
    #[error("{0}")]
    NoReply(String),
}

impl Upstream {
    /// A pool for hosts that the operator named. It does nothing until it is used.
    pub fn new() -> Self {
        Self::reaching(Reach::Named)
    }

    pub fn reaching(reach: Reach) -> Self {
        let client = |protocols| {
            Client::builder(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIME)
                .pool_max_idle_per_host(IDLE_CONNECTIONS)
                .http1_max_buf_size(READ_BUFFER)
                .http2_initial_stream_window_size(STREAM_WINDOW)
                .http2_initial_connection_window_size(CONNECTION_WINDOW)
                .http2_max_header_list_size(READ_BUFFER as u32)
                .http2_keep_alive_interval(IDLE_TIME)
                .build(Connector { reach, protocols })
        };
        Self { multiplexed: client(&[b"h2", b"http/1.1"]), exclusive: client(&[b"http/1.1"]) }
    }

    /// Sends a request with an absolute URL, and reads a reply of at most `limit` bytes. The caller bounds the time.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, UpstreamError> {
        let (head, body) = self.send(request.map(Body::from), Lane::Multiplexed).await?.into_parts();
        match Limited::new(body, limit).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) => {
                Err(UpstreamError::NoReply(format!("the reply was cut off: {}", with_causes(&*error))))
            }
        }
    }

    pub async fn send(
        &self,
        request: Request<Body>,
        lane: Lane,
    ) -> Result<Response<Incoming>, UpstreamError> {
        let client = match lane {
            Lane::Multiplexed => &self.multiplexed,
            Lane::Exclusive => &self.exclusive,
        };
        client.request(request).await.map_err(|error| {
            match error.source().and_then(|cause| cause.downcast_ref()) {
                Some(forbidden @ DialError::Forbidden { .. }) => {
                    UpstreamError::Forbidden(forbidden.to_string())
                }
                Some(unreachable) => UpstreamError::NotSent(unreachable.to_string()),
                None if error.is_connect() => UpstreamError::NotSent(with_causes(&error)),
                None => UpstreamError::NoReply(with_causes(error.source().unwrap_or(&error))),
            }
        })
    }
}

impl Default for Upstream {
    fn default() -> Self {
        Self::new()
    }
}

/// Shorter than the minute after which servers commonly close, so that a write rarely meets a closing connection.
const IDLE_TIME: Duration = Duration::from_secs(50);
const IDLE_CONNECTIONS: usize = 64;
const READ_BUFFER: usize = 128 << 10;
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
