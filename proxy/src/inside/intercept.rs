//! Connections that the proxy answers itself: those to GitHub, and those that it refuses.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use sandbox_policies::call::Refusal;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Destination, Network};
use crate::identify;
use crate::receipt::Receipt;
use sandbox_net::Body;
use sandbox_net::greeting::TLS_HANDSHAKE;
use sandbox_net::intake::linger;
use sandbox_net::server::{Client, Handler};
use sandbox_net::tls::{self, HANDSHAKE_TIME, Tls};

impl Network {
    pub(super) async fn intercept(self: Arc<Self>, stream: TcpStream, to: Destination) {
        if let Some(stream) = self.end_tls(stream, &to).await {
            self.caller.shared.server.serve_tls(stream, Arc::new(GitHub { network: self.clone(), to })).await;
        }
    }

    /// Answers as `to`. A client that asks for another server is refused here.
    pub(super) async fn end_tls(&self, stream: TcpStream, to: &Destination) -> Option<Tls> {
        self.names.keep(&to.name);
        let stream = match self.handshake(stream, to).await {
            Ok(stream) => stream,
            // Browsers open connections in advance, and drop them.
            Err(error) if error.kind() != io::ErrorKind::InvalidData => return None,
            Err(error) => {
                let message = format!(
                    "TLS with the sandbox failed ({error}). The client must trust the certificates in SSL_CERT_FILE."
                );
                self.caller.refuse(&self.receipt(to), Refusal::malformed(message));
                return None;
            }
        };
        let Some(Err(refusal)) = stream.get_ref().1.server_name().map(|claimed| to.require_same(claimed))
        else {
            return Some(stream);
        };
        let reply = Fixed(self.caller.refuse(&self.receipt(to), refusal));
        let _ =
            timeout(HANDSHAKE_TIME, Box::pin(self.caller.shared.server.serve_tls(stream, Arc::new(reply))))
                .await;
        None
    }

    /// Records the refusal of a connection, and tells its client if that speaks HTTP.
    pub(super) async fn turn_away(&self, stream: TcpStream, to: &Destination, refusal: Refusal) {
        self.reply_with(stream, to, self.caller.refuse(&self.receipt(to), refusal)).await;
    }

    pub(super) async fn reply_with(&self, stream: TcpStream, to: &Destination, reply: Response<Bytes>) {
        let (server, reply) = (&self.caller.shared.server, Arc::new(Fixed(reply)));
        let mut first = [0; 4];
        // A client that waits for the server to speak first is not kept waiting.
        let patience =
            if matches!(to.port, super::HTTPS | super::HTTP) { HANDSHAKE_TIME } else { HANDSHAKE_TIME / 20 };
        let _ = timeout(patience, stream.peek(&mut first)).await;
        let serve = async {
            if first[0] == TLS_HANDSHAKE {
                server.serve_tls(self.handshake(stream, to).await.ok()?, reply).await;
            } else if HTTP_STARTS.contains(&&first) {
                server.serve_http1(stream, reply).await;
            }
            Some(())
        };
        let _ = timeout(HANDSHAKE_TIME, serve).await;
    }

    async fn handshake(&self, stream: TcpStream, to: &Destination) -> io::Result<Tls> {
        tls::handshake(stream, |claimed| {
            self.authority.server(claimed.unwrap_or(&to.name)).map_err(io::Error::other)
        })
        .await
    }

    /// Refuses a request before anything but its head was read.
    pub(super) fn refuse_request(
        &self,
        to: &Destination,
        request: Request<Incoming>,
        refusal: Refusal,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        linger(body);
        let session = &self.caller.session;
        let receipt = Receipt::of_request(session.scanner(), &head.method, &to.name, head.uri.path());
        self.caller
            .refuse(&Receipt { framing: session.framing(&to.name, &head), ..receipt }, refusal)
            .map(Body::from)
    }
}

/// A connection to one of GitHub's hosts.
struct GitHub {
    network: Arc<Network>,
    to: Destination,
}

impl Handler for GitHub {
    async fn answer(self: Arc<Self>, request: Request<Incoming>, client: Client) -> Response<Body> {
        let Self { network, to } = &*self;
        let (mut head, body) = request.into_parts();
        match to
            .require_host(&mut head)
            .and_then(|()| identify::require_own(&mut head.headers, &network.credential))
        {
            Ok(()) => network.caller.answer(&to.name, head, body, client).await,
            Err(refusal) => network.refuse_request(to, Request::from_parts(head, body), refusal),
        }
    }

    fn turn_away(&self, refusal: Refusal) -> Response<Bytes> {
        self.network.caller.refuse(&self.network.receipt(&self.to), refusal)
    }
}

/// Gives one reply, which has been recorded, whatever is asked.
struct Fixed(Response<Bytes>);

impl Handler for Fixed {
    async fn answer(self: Arc<Self>, request: Request<Incoming>, client: Client) -> Response<Body> {
        // The next request gets a new connection, which is judged by the policy of that moment.
        client.close_after_reply();
        linger(request.into_body());
        self.0.clone().map(Body::from)
    }

    fn turn_away(&self, _: Refusal) -> Response<Bytes> {
        self.0.clone()
    }
}

const HTTP_STARTS: [&[u8; 4]; 8] = [b"GET ", b"HEAD", b"POST", b"PUT ", b"PATC", b"DELE", b"OPTI", b"CONN"];
