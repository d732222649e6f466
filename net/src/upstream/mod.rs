//! Connections to the world outside: checked addresses, verified TLS and a pool.

mod address;
mod connector;
mod dial;
mod pool;

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

pub use self::address::{Reach, ranges};
use self::connector::Liveness;
pub use self::dial::{DialError, Route};
pub use self::pool::Lane;
use self::pool::{PING_INTERVAL, Pool};
use crate::body::Body;
use crate::error::with_causes;

/// Sends requests over kept connections. It never follows a redirect.
#[derive(Clone)]
pub struct Upstream {
    reach: Reach,
    pool: Arc<RwLock<Arc<Pool>>>,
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
        Self { reach, pool: Arc::new(RwLock::new(Pool::new(reach).into())) }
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

    /// Sends a request at most once.
    pub async fn send(&self, request: Request<Body>, lane: Lane) -> Result<Response<Body>, UpstreamError> {
        self.attempt(request, lane, None).await
    }

    /// Sends a request that is safe to repeat, and repeats it once if its connection turns out closed or dead.
    pub async fn send_read(
        &self,
        request: impl Fn() -> Request<Body>,
        lane: Lane,
    ) -> Result<Response<Body>, UpstreamError> {
        let went_silent = Notify::new();
        let mut first = pin!(self.attempt(request(), lane, Some(&went_silent)));
        // Boxed, since it is rarely needed and every read would carry its state.
        let second = || Box::pin(self.attempt(request(), lane, None));
        tokio::select! {
            biased;
            sent = &mut first => match sent {
                Err(UpstreamError::NoReply(_)) => second().await,
                sent => sent,
            },
            // The server may only be slow, so the first stays in the race.
            () = went_silent.notified() => tokio::select! {
                Ok(reply) = first => Ok(reply),
                sent = second() => sent,
            },
        }
    }

    async fn attempt(
        &self,
        mut request: Request<Body>,
        lane: Lane,
        went_silent: Option<&Notify>,
    ) -> Result<Response<Body>, UpstreamError> {
        let (pool, start) = (self.pool.read().clone(), Instant::now());
        let ((client, stream), connection) = (pool.client(lane), capture_connection(&mut request));
        let watch = async {
            silence(&connection, start, went_silent.is_some()).await;
            self.replace(&pool);
            went_silent.inspect(|signal| signal.notify_one());
            std::future::pending().await
        };
        let reply = tokio::select! {
            biased;
            reply = client.request(request) => reply.map_err(|error| UpstreamError::of(&error))?,
            never = watch => never,
        };
        let is_multiplexed = reply.version() == http::Version::HTTP_2;
        Ok(reply.map(|body| Body::of_upstream(body, stream.filter(|_| is_multiplexed))))
    }

    /// What kills one connection, such as a change of network, kills the others too.
    /// Requests that are under way keep theirs.
    fn replace(&self, suspect: &Arc<Pool>) {
        let mut current = self.pool.write();
        if Arc::ptr_eq(&current, suspect) {
            *current = Pool::new(self.reach).into();
        }
    }
}

/// Resolves once the connection of a request that began at `start` seems dead.
async fn silence(connection: &CaptureConnection, start: Instant, is_read: bool) {
    let mut since = start;
    loop {
        sleep_until(since + SILENCE).await;
        let mut extras = Extensions::new();
        let has_pings = connection.connection_metadata().as_ref().is_some_and(|connected| {
            connected.get_extras(&mut extras);
            connected.is_negotiated_h2()
        });
        match extras.get::<Liveness>() {
            // It is still being dialled.
            None => since = Instant::now(),
            // Without pings a slow server looks the same, so only a read on an old connection is suspected.
            Some(liveness) if !has_pings && (!is_read || liveness.opened >= start) => {
                std::future::pending::<()>().await;
            }
            Some(liveness) if liveness.last_heard() > since => since = liveness.last_heard(),
            Some(_) => return,
        }
    }
}

impl UpstreamError {
    fn of(error: &hyper_util::client::legacy::Error) -> Self {
        match error.source().and_then(|cause| cause.downcast_ref()) {
            Some(forbidden @ DialError::Forbidden { .. }) => Self::Forbidden(forbidden.to_string()),
            Some(unreachable) => Self::NotSent(unreachable.to_string()),
            None if error.is_connect() => Self::NotSent(with_causes(error)),
            None => Self::NoReply(with_causes(error.source().unwrap_or(error))),
        }
    }
}

impl Default for Upstream {
    fn default() -> Self {
        Self::new()
    }
}

/// Time for a ping and its answer.
const SILENCE: Duration = PING_INTERVAL.saturating_add(Duration::from_millis(1500));
