//! The same pipeline behind a base URL. Only the way a caller is identified differs.

mod addresses;
mod admin;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use bytes::Bytes;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use rustls::ServerConfig;
use sandbox_github::{Framing, Hosts, Session};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_state::Credentials;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;

use self::addresses::Addresses;
use crate::caller::Caller;
use crate::receipt::Receipt;
use crate::{Callers, Proxy, Shared, identify};
use sandbox_net::Body;
use sandbox_net::budget::Budget;
use sandbox_net::intake::linger;
use sandbox_net::server::{self, Client, Handler, Server};

/// Where a gateway listens.
pub struct Gateway {
    pub listener: TcpListener,
    pub tls: Option<Arc<ServerConfig>>,
    /// Its address as callers see it, with no slash at the end. Unset, each request's `Host` is taken.
    pub public_url: Option<String>,
    /// Whether connections come from a proxy that ends TLS, so that their address tells nothing of the caller.
    pub is_behind_proxy: bool,
    /// For health and metrics.
    pub admin: Option<TcpListener>,
}

struct Frontend {
    shared: Arc<Shared>,
    callers: Arc<Callers>,
    credentials: Credentials,
    /// For what is known of a request before its caller is.
    session: Session,
    public_url: Option<String>,
    is_secure: bool,
    strangers: DefaultDirectRateLimiter,
    connections: Mutex<HashMap<IpAddr, Share>>,
}

/// One open connection, counted against its address.
struct Connection(Arc<Frontend>, IpAddr, Budget);

/// What one address holds. Its buffers are charged before its caller is known, so they have a budget of their own.
struct Share {
    connections: usize,
    memory: Budget,
}

impl Proxy {
    /// Serves a gateway until [`Proxy::drain`].
    pub fn serve_gateway(&self, gateway: Gateway) {
        let Gateway { listener, tls, public_url, is_behind_proxy, admin } = gateway;
        let config = &self.shared.config;
        let frontend = Arc::new(Frontend {
            shared: self.shared.clone(),
            callers: self.callers.clone(),
            credentials: Credentials::new(config.store.clone()),
            session: Session::new(Hosts::new(config.live.starting().settings.host.as_deref())),
            public_url,
            is_secure: tls.is_some() || is_behind_proxy,
            strangers: RateLimiter::direct(
                Quota::per_minute(NonZeroU32::MIN).allow_burst(STRANGERS_RECORDED),
            ),
            connections: Mutex::default(),
        });
        if let Some(admin) = admin {
            tokio::spawn(admin::serve(admin, frontend.clone()));
        }
        let accepting = async move {
            loop {
                let stream = server::accept(&listener).await;
                match frontend.enter(&stream, is_behind_proxy) {
                    Some(place) => frontend.shared.server.spawn(place.serve(stream, tls.clone())),
                    None => {
                        drop(frontend.turn_away(Refusal::new(Reason::Busy, "Too many connections are open.")))
                    }
                }
            }
        };
        tokio::spawn(self.shared.server.draining.clone().run_until_cancelled_owned(accepting));
    }
}

impl Frontend {
    fn enter(self: &Arc<Self>, stream: &TcpStream, is_behind_proxy: bool) -> Option<Connection> {
        let address = match stream.peer_addr().ok()?.ip().to_canonical() {
            // One machine has a whole /64.
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            address => address,
        };
        let mut connections = self.connections.lock();
        if connections.values().map(|share| share.connections).sum::<usize>() >= CONNECTIONS {
            return None;
        }
        let share =
            connections.entry(address).or_insert_with(|| Share { connections: 0, memory: Budget::memory() });
        if share.connections >= CONNECTIONS_OF_ONE && !is_behind_proxy {
            return None;
        }
        share.connections += 1;
        Some(Connection(self.clone(), address, share.memory.clone()))
    }

    async fn identify(
        &self,
        head: &mut Parts,
    ) -> Result<Option<(Arc<Caller>, OwnedSemaphorePermit)>, Refusal> {
        let Some(secret) = identify::take(&mut head.headers).map_err(|_| unknown())? else { return Ok(None) };
        let secret =
            str::from_utf8(&secret).ok().filter(|secret| secret.starts_with("sbx_")).ok_or_else(unknown)?;
        let agent = self.credentials.identify(secret).await?.ok_or_else(unknown)?;
        let caller = self.callers.get(&self.shared, &agent, Budget::memory);
        let busy =
            |_| Refusal::new(Reason::Busy, "This agent has too many calls in progress. Let some finish.");
        let permit = caller.calls.clone().try_acquire_owned().map_err(busy)?;
        Ok(Some((caller, permit)))
    }

    fn refuse(&self, receipt: &Receipt, refusal: Refusal) -> Response<Bytes> {
        self.shared.refuse("", self.session.scanner(), &self.strangers, receipt, refusal)
    }
}

impl Handler for Frontend {
    async fn answer(self: Arc<Self>, request: Request<Incoming>, client: Client) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let addresses =
            Addresses::translate(&self.session, self.public_url.as_deref(), self.is_secure, &mut head);
        let identified = self.identify(&mut head).await;
        let host = addresses.as_ref().map_or("", |addresses| addresses.host);
        let framing = self.session.framing(host, &head);
        let refusal = match (identified, &addresses) {
            (Ok(Some((caller, permit))), Ok(addresses)) => {
                let reply = caller.answer(host, head, body, client).await;
                return addresses.point_at_gateway(reply).map(|body| body.holding(permit));
            }
            // git and LFS send their credential only when they are asked for it.
            (Ok(None), Ok(addresses)) if addresses.is_git => {
                linger(body);
                let mut reply = sandbox_github::refuse(&Framing::Text, &unknown(), None);
                *reply.status_mut() = StatusCode::UNAUTHORIZED;
                reply
                    .headers_mut()
                    .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"sandbox\""));
                return reply.map(Body::from);
            }
            (_, Err(refusal)) => refusal.clone(),
            (Ok(None), _) => unknown(),
            (Err(refusal), _) => refusal,
        };
        linger(body);
        let receipt = Receipt::of_request(self.session.scanner(), &head.method, host, head.uri.path());
        self.refuse(&Receipt { framing, ..receipt }, refusal).map(Body::from)
    }

    fn turn_away(&self, refusal: Refusal) -> Response<Bytes> {
        self.refuse(&Receipt::of_connection(self.session.scanner(), "gateway", 0), refusal)
    }
}

impl Connection {
    async fn serve(self, stream: TcpStream, tls: Option<Arc<ServerConfig>>) {
        let (frontend, server) =
            (self.0.clone(), Server { memory: self.2.clone(), ..self.0.shared.server.clone() });
        match tls {
            None => server.serve_http1(stream, frontend).await,
            Some(tls) => {
                if let Ok(stream) = sandbox_net::tls::handshake(stream, |_| Ok(tls)).await {
                    server.serve_tls(stream, frontend).await;
                }
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Entry::Occupied(mut share) = self.0.connections.lock().entry(self.1) {
            share.get_mut().connections -= 1;
            if share.get().connections == 0 {
                share.remove();
            }
        }
    }
}

fn unknown() -> Refusal {
    let message = "This gateway takes only a current credential from `sandbox agents issue`, which starts with sbx_. \
        Anything else, a GitHub token too, is not forwarded.";
    Refusal::new(Reason::ForeignCredential, message)
}

const CONNECTIONS: usize = 4096;
const CONNECTIONS_OF_ONE: usize = 256;
/// After so many, refusals of unknown callers get one record a minute, and are otherwise only counted.
const STRANGERS_RECORDED: NonZeroU32 = NonZeroU32::new(100).unwrap();
