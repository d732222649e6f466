//! Speaks HTTP/1.1 and HTTP/2 to clients, within limits, and sees every call through to its receipt.

mod client;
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
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sandbox_policies::call::Refusal;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::{LazyConfigAcceptor, StartHandshake};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::client::Client;
use self::client::{Answering, FinishAnyway, Presence};
use crate::body::Body;
use crate::budget::{Budget, Charge};

/// A client's connection, once TLS has ended.
pub(crate) type Tls = tokio_rustls::server::TlsStream<BufReader<TcpStream>>;

/// What answers the requests of one connection.
pub(crate) trait Handler: Send + Sync + 'static {
    /// Runs to its end even if the client leaves.
    fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        client: Client,
    ) -> impl Future<Output = Response<Body>> + Send + 'static;

    /// Records and words the refusal of a request that cannot be handed to `answer`.
    fn turn_away(&self, refusal: Refusal) -> Response<Bytes>;
}

/// The connections and calls in progress.
#[derive(Clone)]
pub(crate) struct Wire {
    pub tasks: TaskTracker,
    /// Cancelled when connections should finish their calls and take no more.
    pub draining: CancellationToken,
    /// Cancelled when connections should be dropped.
    pub closing: CancellationToken,
    pub memory: Budget,
}

impl Wire {
    pub fn new() -> Self {
        Self {
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            memory: Budget::memory(),
        }
    }

    /// Runs `work` until it ends or the wire closes.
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
pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if stream.set_nodelay(true).is_ok() => return stream,
            Ok(_) => {}
            Err(_) => sleep(Duration::from_millis(20)).await,
        }
    }
}

/// rustls asks for 4 KiB at a time, which would make system calls most of the cost of a large body.
pub(crate) fn buffered(stream: TcpStream) -> BufReader<TcpStream> {
    BufReader::with_capacity(BUFFER, stream)
}

/// Ends TLS with the settings that `choose` picks for the server name.
pub(crate) async fn handshake(
    stream: TcpStream,
    choose: impl FnOnce(Option<&str>) -> io::Result<Arc<ServerConfig>>,
) -> io::Result<Tls> {
    let handshake = async {
        // A connection that stays silent gets no buffers.
        stream.readable().await?;
        let start: StartHandshake<_> = LazyConfigAcceptor::new(Default::default(), buffered(stream)).await?;
        let config = choose(start.client_hello().server_name())?;
        start.into_stream(config).await
    };
    timeout(HANDSHAKE_TIME, handshake).await?
}

/// TLS settings for clients, with both versions of HTTP.
pub(crate) fn tls_server(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder =
        ServerConfig::builder_with_provider(crate::cryptography()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    (config.send_tls13_tickets, config.ignore_client_order) = (1, true);
    Ok(Arc::new(config))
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

pub(crate) const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Also how long a connection may stay idle.
const HEADER_TIME: Duration = Duration::from_secs(60);
/// Also the largest request head.
const BUFFER: usize = 64 << 10;
/// The buffers of a streamed reply, on both sides.
const CALL_MEMORY: u64 = 192 << 10;
const HTTP2_WINDOW: u32 = 1 << 20;
const HTTP2_STREAMS: u32 = 128;
