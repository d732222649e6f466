//! The listener: TLS, and bounds on connections that say nothing.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use sandbox_net::ReservedPort;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

/// A port that no run on this machine lets its agent connect to.
pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    _reserved: ReservedPort,
}

impl Listener {
    /// Listens on `address`, with TLS if its settings are given.
    pub fn bind(address: SocketAddr, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // Before listening, so that there is no moment in which an agent could get through.
        let _reserved = ReservedPort::new(socket.local_addr()?.port())?;
        let tls = tls.map(|tls| {
            let mut tls = Arc::unwrap_or_clone(tls);
            tls.alpn_protocols = vec![b"http/1.1".into()];
            TlsAcceptor::from(Arc::new(tls))
        });
        Ok(Self { socket: socket.listen(BACKLOG)?, tls, _reserved })
    }

    /// The address, with the port that the kernel chose if it was asked to.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub(crate) async fn serve(self, routes: Router) {
        let places = Arc::new(Semaphore::new(CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((stream, _)) = self.socket.accept().await else {
                // Out of descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (tls, routes) = (self.tls.clone(), routes.clone());
            tokio::spawn(async move {
                let _ = stream.set_nodelay(true);
                match tls {
                    None => converse(stream, routes).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                            converse(stream, routes).await;
                        }
                    }
                }
                drop(place);
            });
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let service = service_fn(|request| routes.clone().call(request));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    // A browser that goes away is no fault of ours.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

const BACKLOG: u32 = 128;
const CONNECTIONS: usize = 512;
const PATIENCE: Duration = Duration::from_secs(20);
