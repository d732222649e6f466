//! Speaks HTTP/1.1 and HTTP/2 to clients, within limits, and sees every call through to its receipt.

mod client;
mod handler;
mod http1;

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::client::Client;
use self::client::{Answering, FinishAnyway, Presence};
pub use self::handler::Handler;
use crate::body::Body;
use crate::budget::{Budget, Charge};
use crate::tls::Tls;

/// The connections and calls in progress.
#[derive(Clone)]
pub struct Server {
    pub tasks: TaskTracker,
    /// Cancelled when connections should finish their calls and take no more.
    pub draining: CancellationToken,
    /// Cancelled when connections should be dropped.
    pub closing: CancellationToken,
    pub memory: Budget,
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl Server {
    pub fn new() -> Self {
        Self {
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            memory: Budget::memory(),
        }
    }

    /// Runs `work` until it ends or the server closes.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // Each wrapper around a future that is not boxed keeps room for another copy of it.
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(Box::pin(work)));
    }

    pub async fn serve_tls(&self, stream: Tls, handler: Arc<impl Handler>) {
        match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => Box::pin(self.serve_http2(stream, handler)).await,
            _ => self.serve_http1(stream, handler).await,
        }
    }

    pub async fn serve_http1(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        handler: Arc<impl Handler>,
    ) {
        let presence = Presence::new(&self.draining);
        let stream = http1::Watched::new(stream, presence.clone(), handler.clone());
        let connection = conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_buf_size(BUFFER)
            .max_header_size(BUFFER)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(|request| self.call(&handler, &presence, request)),
            )
            .with_upgrades();
        drive(&presence, connection, |connection| connection.graceful_shutdown()).await;
    }

    async fn serve_http2(&self, stream: Tls, handler: Arc<impl Handler>) {
        let _window = match self.memory.charge(HTTP2_WINDOW.into()) {
            Ok(charge) => charge,
            Err(busy) => return drop(handler.turn_away(busy)),
        };
        let presence = Presence::new(&self.draining);
        let connection = conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_connection_window_size(HTTP2_WINDOW)
            .initial_stream_window_size(HTTP2_WINDOW / 2)
            .max_concurrent_streams(HTTP2_STREAMS)
            .max_send_buf_size(BUFFER)
            .max_header_list_size(BUFFER as u32)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(|request| self.call(&handler, &presence, request)),
            );
        tokio::select! {
            biased;
            () = drive(&presence, connection, |connection| connection.graceful_shutdown()) => {}
            () = presence.idle_for(HEADER_TIME) => {}
        }
    }

    fn call<H: Handler>(
        &self,
        handler: &Arc<H>,
        presence: &Arc<Presence>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Reply>, Infallible>> + Send + 'static + use<H> {
        let answering = presence.begin();
        let client = Client::on(presence.clone());
        let (handler, charge, waiting) = (handler.clone(), self.memory.charge(CALL_MEMORY), client.clone());
        let work = Box::pin(async move {
            let (response, charge) = match charge {
                Ok(charge) => (handler.answer(request, client).await, Some(charge)),
                Err(busy) => (handler.turn_away(busy).map(Body::from), None),
            };
            Ok(response.map(|body| Reply { body, _answering: answering, _charge: charge }))
        });
        FinishAnyway::new(work, waiting, self.tasks.clone())
    }
}

async fn drive<C: Future>(presence: &Presence, connection: C, wind_down: impl FnOnce(Pin<&mut C>)) {
    let mut connection = std::pin::pin!(connection);
    if presence.winding_down.run_until_cancelled(connection.as_mut()).await.is_none() {
        wind_down(connection.as_mut());
        connection.await;
    }
}

/// The next connection. Running out of descriptors passes, so an error only causes a pause.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if stream.set_nodelay(true).is_ok() => return stream,
            Ok(_) => {}
            Err(_) => sleep(Duration::from_millis(20)).await,
        }
    }
}

/// A reply's body, with what its call holds until the last byte is on its way.
struct Reply {
    body: Body,
    _answering: Answering,
    _charge: Option<Charge>,
}

impl hyper::body::Body for Reply {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Also how long a connection may stay idle.
const HEADER_TIME: Duration = Duration::from_secs(60);
/// Also the largest request head.
const BUFFER: usize = 64 << 10;
/// The buffers of a streamed reply, on both sides.
const CALL_MEMORY: u64 = 192 << 10;
const HTTP2_WINDOW: u32 = 1 << 20;
const HTTP2_STREAMS: u32 = 128;
