//! The same pipeline behind a base URL. Only the way a caller is identified differs.

mod addresses;
mod admin;
mod connections;
mod frontend;

use std::sync::Arc;

use rustls::ServerConfig;
use sandbox_github::Session;
use sandbox_net::server::{self, Handler, Server};
use sandbox_net::tls;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_state::Credentials;
use tokio::net::TcpListener;

use self::connections::Connections;
use self::frontend::Frontend;
use crate::caller::Callers;
use crate::config::Shared;
use crate::recorder::Recorder;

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

impl Gateway {
    pub(crate) fn serve(self, shared: Arc<Shared>, callers: Arc<Callers>) {
        let Self { listener, tls, public_url, is_behind_proxy, admin } = self;
        let session = Arc::new(Session::new(shared.config.hosts()));
        let frontend = Arc::new(Frontend {
            callers,
            credentials: Credentials::new(shared.config.store.clone()),
            strangers: Recorder::of_strangers(shared.clone(), session.clone()),
            session,
            public_url,
            is_secure: tls.is_some() || is_behind_proxy,
        });
        let (connections, draining) = (Arc::new(Connections::default()), shared.server.draining.clone());
        if let Some(admin) = admin {
            tokio::spawn(admin::serve(admin, shared.clone(), connections.clone()));
        }
        tokio::spawn(draining.run_until_cancelled_owned(async move {
            loop {
                let stream = server::accept(&listener).await;
                let Some(slot) = connections.enter(&stream, is_behind_proxy) else {
                    frontend.turn_away(Refusal::new(Reason::Busy, "Too many connections are open."));
                    continue;
                };
                let server = Server { memory: slot.memory.clone(), ..shared.server.clone() };
                let (frontend, tls) = (frontend.clone(), tls.clone());
                shared.server.spawn(async move {
                    match tls {
                        None => server.serve_http1(stream, frontend).await,
                        Some(config) => {
                            if let Ok(stream) = tls::handshake(stream, |_| Ok(config)).await {
                                server.serve_tls(stream, frontend).await;
                            }
                        }
                    }
                    drop(slot);
                });
            }
        }));
    }
}
