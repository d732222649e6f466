//! The connections that are kept for further requests.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::address::Reach;
use super::connector::Connector;
use crate::body::{Body, STREAM_WINDOW};

/// How a request shares its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// HTTP/2 where the server has it.
    Multiplexed,
    /// HTTP/1.1: for upgrades, and for bulk transfers, which are faster on a connection of their own.
    Exclusive,
}

pub(super) struct Pool {
    reach: Reach,
    exclusive: Arc<Client<Connector, Body>>,
    multiplexed: Mutex<Vec<Multiplexer>>,
}

/// One HTTP/2 connection to each host, with its free streams.
struct Multiplexer(Arc<Client<Connector, Body>>, Arc<Semaphore>);

impl Pool {
    pub fn new(reach: Reach) -> Self {
        Self { reach, exclusive: client(reach, &[b"http/1.1"]), multiplexed: Mutex::default() }
    }

    /// A client with room for one more request. Keep the permit until the reply has ended.
    ///
    /// Replies that nobody reads use up a connection's streams and window. So a connection gets no more
    /// streams than its window can fill, and further requests get another connection.
    pub fn client(&self, lane: Lane) -> (Arc<Client<Connector, Body>>, Option<OwnedSemaphorePermit>) {
        if lane == Lane::Exclusive {
            return (self.exclusive.clone(), None);
        }
        let mut all = self.multiplexed.lock();
        loop {
            for Multiplexer(client, streams) in all.iter() {
                if let Ok(stream) = streams.clone().try_acquire_owned() {
                    return (client.clone(), Some(stream));
                }
            }
            all.push(Multiplexer(
                client(self.reach, &[b"h2", b"http/1.1"]),
                Semaphore::new(STREAMS as usize).into(),
            ));
        }
    }
}

fn client(reach: Reach, protocols: &'static [&'static [u8]]) -> Arc<Client<Connector, Body>> {
    Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIME)
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .http1_max_buf_size(READ_BUFFER)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(2 * STREAMS * STREAM_WINDOW)
        .http2_max_header_list_size(READ_BUFFER as u32)
        .http2_keep_alive_interval(PING_INTERVAL)
        .build(Connector { reach, protocols })
        .into()
}

/// A connection that carries a request and has been quiet this long is pinged, so a live one is never silent.
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(2);
/// Shorter than the minute after which servers commonly close, so that a write rarely meets a closing connection.
const IDLE_TIME: Duration = Duration::from_secs(50);
const IDLE_CONNECTIONS: usize = 64;
const READ_BUFFER: usize = 128 << 10;
/// Servers commonly allow 100.
const STREAMS: u32 = 64;
