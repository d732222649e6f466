//! Gives the connection pool its connections: dialled, then verified TLS.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::address::Reach;
use super::dial::{CONNECT_TIME, DialError, Route};
use crate::tls::{buffered, client_config};

#[derive(Clone)]
pub(super) struct Connector {
    pub reach: Reach,
    /// The application protocols to offer.
    pub protocols: &'static [&'static [u8]],
}

impl tower_service::Service<Uri> for Connector {
    type Response = Link;
    type Error = DialError;
    type Future = BoxFuture<'static, Result<Link, DialError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        Box::pin(self.clone().connect(target))
    }
}

impl Connector {
    async fn connect(self, target: Uri) -> Result<Link, DialError> {
        let name: Arc<str> = target.host().unwrap_or_default().into();
        let plain = target.scheme() == Some(&Scheme::HTTP);
        let port = target.port_u16().unwrap_or(if plain { 80 } else { 443 });
        let dial = async { Route::to(name.clone(), port, self.reach).await?.dial().await };
        if plain {
            return Ok(Link::new(Either::Right(dial.await?)));
        }
        let (stream, config) = tokio::join!(dial, TLS.get_or_try_init(load_roots));
        let stream = stream?;
        let handshake = async {
            let server =
                ServerName::try_from(name.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
            let protocols = self.protocols.iter().map(|protocol| protocol.to_vec()).collect();
            timeout(
                CONNECT_TIME,
                TlsConnector::from(config?.clone()).with_alpn(protocols).connect(server, buffered(stream)),
            )
            .await?
        };
        match handshake.await {
            Ok(stream) => Ok(Link::new(Either::Left(stream))),
            Err(error) => Err(DialError::Unreachable { name, cause: explain_tls(&error) }),
        }
    }
}

async fn load_roots() -> io::Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?.certs,
    );
    if roots.is_empty() {
        return Err(io::Error::other(
            "no trusted roots were found: install ca-certificates or correct SSL_CERT_FILE",
        ));
    }
    client_config(roots).map_err(io::Error::other)
}

fn explain_tls(error: &io::Error) -> String {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => format!(
            "its certificate is not trusted ({error}). If it comes from a private authority, \
             name that authority in SSL_CERT_FILE where the sandbox is started"
        ),
        _ => format!("TLS failed: {error}"),
    }
}

/// One upstream connection.
pub(super) struct Link(TokioIo<Stream>, Liveness);

type Stream = Either<TlsStream<BufReader<TcpStream>>, TcpStream>;

/// When a connection was opened, and when it last brought anything.
#[derive(Clone)]
pub(super) struct Liveness {
    pub opened: Instant,
    last_heard: Arc<Mutex<Instant>>,
}

impl Liveness {
    pub fn last_heard(&self) -> Instant {
        *self.last_heard.lock()
    }
}

impl Link {
    fn new(stream: Stream) -> Self {
        let opened = Instant::now();
        Self(TokioIo::new(stream), Liveness { opened, last_heard: Arc::new(Mutex::new(opened)) })
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        let connected = Connected::new().extra(self.1.clone());
        match self.0.inner() {
            Either::Left(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2") => connected.negotiated_h2(),
            _ => connected,
        }
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.0).poll_read(context, buffer));
        *self.1.last_heard.lock() = Instant::now();
        Poll::Ready(read)
    }
}

impl Write for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

/// Reading the system's roots takes milliseconds, so it waits for the first connection.
static TLS: OnceCell<Arc<ClientConfig>> = OnceCell::const_new();
