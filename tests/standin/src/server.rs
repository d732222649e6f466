//! The listeners: TLS, HTTP/1.1 and HTTP/2, and the log of what arrived.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use sandbox_tests::Seen;
use sandbox_tests::control::{GITHUB_ADDRESS, LOCAL_ADDRESS, PUBLIC_ADDRESS};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::authority::Authority;
use crate::github::GitHub;
use crate::message::{self, Request, Service};
use crate::script::{Scripts, Streamed};

/// The stand-in as the network sees it.
pub struct Server {
    pub github: GitHub,
    pub authority: Arc<Authority>,
    pub scripts: Scripts,
    pub log: Mutex<Vec<Arc<std::sync::Mutex<Seen>>>>,
    pub disconnect: Notify,
    pub only_http1: AtomicBool,
    connections: AtomicU64,
}

#[derive(Clone)]
struct Connection {
    number: u64,
    tls: bool,
    reset: Arc<Notify>,
}

impl Server {
    pub fn new(directory: PathBuf) -> anyhow::Result<Self> {
        Ok(Self {
            github: GitHub::new(directory),
            authority: Arc::new(Authority::generate()?),
            scripts: Scripts::new(),
            log: Mutex::default(),
            disconnect: Notify::new(),
            only_http1: false.into(),
            connections: 1.into(),
        })
    }

    /// Binds every address, and serves in the background.
    pub async fn listen(self: &Arc<Self>) -> anyhow::Result<()> {
        for address in [GITHUB_ADDRESS, LOCAL_ADDRESS, PUBLIC_ADDRESS] {
            for (port, tls) in [(443, true), (80, false)] {
                tokio::spawn(Arc::clone(self).accept(TcpListener::bind((address, port)).await?, tls));
            }
        }
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, tls: bool) {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            let number = self.connections.fetch_add(1, Ordering::Relaxed);
            let connection = Connection { number, tls, reset: Arc::default() };
            let server = Arc::clone(&self);
            tokio::spawn(async move {
                if !tls {
                    server.serve(stream, connection).await;
                } else if let Ok(stream) = server.acceptor().accept(stream).await {
                    server.serve(stream, connection).await;
                }
            });
        }
    }

    #[expect(deprecated, reason = "ring is what the product uses too")]
    fn acceptor(&self) -> TlsAcceptor {
        let mut config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .expect("ring supports them")
                .with_no_client_auth()
                .with_cert_resolver(self.authority.clone());
        config.alpn_protocols = vec![b"http/1.1".into()];
        if !self.only_http1.load(Ordering::Relaxed) {
            config.alpn_protocols.insert(0, b"h2".into());
        }
        Arc::new(config).into()
    }

    async fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        connection: Connection,
    ) {
        let service = service_fn(|request| Arc::clone(&self).respond(request, connection.clone()));
        let http = auto::Builder::new(TokioExecutor::new());
        tokio::select! {
            _ = http.serve_connection(TokioIo::new(stream), service) => {}
            () = self.disconnect.notified() => {}
            () = connection.reset.notified() => {}
        }
    }

    async fn respond(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        connection: Connection,
    ) -> anyhow::Result<http::Response<Streamed>> {
        let (request, seen) = self.receive(request, &connection).await?;
        let script = self.scripts.take(&seen);
        let server = Arc::clone(&self);
        let usual = move || match request.service {
            Service::Other => message::json(200, &json!(seen)),
            _ => crate::answer::answer(&server.github, &request),
        };
        // A task of its own: like GitHub, we carry a request out even if its sender has gone.
        tokio::spawn(async move { self.scripts.play(script, usual, connection.reset).await }).await?
    }

    /// Logs the head at once, and the body when it is complete.
    async fn receive(
        &self,
        request: http::Request<Incoming>,
        connection: &Connection,
    ) -> anyhow::Result<(Request, Seen)> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let version = format!("{:?}", head.version);
        let mut request = Request::new(head);
        let entry = Arc::new(std::sync::Mutex::new(Seen {
            method: request.method.to_string(),
            host: request.host.clone(),
            path,
            version,
            tls: connection.tls,
            connection: connection.number,
            headers: joined(&request.headers),
            credential: request.credential(),
            ..Seen::default()
        }));
        self.log.lock().push(Arc::clone(&entry));

        request.body = body.collect().await?.to_bytes();
        let mut seen = entry.lock().expect("nothing panics while it is held");
        seen.body = String::from_utf8_lossy(request.body.get(..LOGGED_BODY).unwrap_or(&request.body)).into();
        seen.body_length = request.body.len();
        seen.body_sha256 = hex::encode(Sha256::digest(&request.body));
        Ok((request, seen.clone()))
    }
}

fn joined(headers: &http::HeaderMap) -> BTreeMap<String, String> {
    let values = |name| headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    headers.keys().map(|name| (name.to_string(), values(name).collect::<Vec<_>>().join(", "))).collect()
}

const LOGGED_BODY: usize = 1 << 20;
