//! Opens a TCP connection to an address that was checked, directly or through the runner's own proxy.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{env, io};

use futures_util::future::select_ok;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::address::{Reach, delivered_to, objection};
use crate::ReservedPort;
use crate::error::with_causes;

/// A host and port whose addresses passed the check. Dialling it resolves nothing again.
pub struct Route {
    name: Arc<str>,
    port: u16,
    reach: Reach,
    addresses: Vec<SocketAddr>,
    proxy: Option<Intercept>,
}

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{name} resolves to {kind}")]
    Forbidden { name: Arc<str>, kind: &'static str },
    #[error("cannot reach {name}: {cause}")]
    Unreachable { name: Arc<str>, cause: String },
}

impl Route {
    /// Resolves `name`. One forbidden address among its answers forbids the name.
    pub async fn to(name: Arc<str>, port: u16, reach: Reach) -> Result<Self, DialError> {
        let Some(proxies) = &*PROXIES else {
            return Err(DialError::Unreachable {
                name,
                cause: "HTTPS_PROXY is not a proxy's address, such as http://HOST:PORT".into(),
            });
        };
        let proxy = authority(&name, port).ok().and_then(|target| proxies.intercept(&target));
        let found = lookup_host((name.trim_matches(['[', ']']), port)).await.map(Vec::from_iter);
        let addresses = match found {
            Ok(addresses) => addresses,
            // Behind a corporate proxy, often only the proxy can resolve outside names.
            Err(_) if proxy.is_some() && reach == Reach::Named => Vec::new(),
            Err(error) => return Err(DialError::Unreachable { name, cause: error.to_string() }),
        };
        let reserved =
            |address| ReservedPort::is_at(address).then_some("a console, which no agent may reach");
        match addresses
            .iter()
            .find_map(|address| objection(address.ip(), reach).or_else(|| reserved(*address)))
        {
            Some(kind) => Err(DialError::Forbidden { name, kind }),
            None => Ok(Self { name, port, reach, addresses, proxy }),
        }
    }

    /// The addresses that a connection could be delivered to.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().map(|address| delivered_to(address.ip()))
    }

    pub async fn dial(self) -> Result<TcpStream, DialError> {
        let attempt = async {
            let stream = match &self.proxy {
                Some(proxy) => self.through(proxy).await?,
                None => self.direct().await?,
            };
            stream.set_nodelay(true)?;
            setsockopt(&stream, sockopt::KeepAlive, &true)?;
            setsockopt(&stream, sockopt::TcpKeepIdle, &KEEPALIVE_SECONDS)?;
            Ok(stream)
        };
        let outcome = timeout(CONNECT_TIME, attempt).await.unwrap_or_else(|late| Err(io::Error::from(late)));
        outcome.map_err(|error| DialError::Unreachable { name: self.name, cause: error.to_string() })
    }

    /// Staggers the addresses, so that one which drops packets (often IPv6) costs little.
    async fn direct(&self) -> io::Result<TcpStream> {
        if self.addresses.is_empty() {
            return Err(io::Error::other("the name has no address"));
        }
        let attempts = (0..).zip(&self.addresses).map(|(turn, address)| {
            Box::pin(async move {
                if turn > 0 {
                    sleep(STAGGER * turn).await;
                }
                TcpStream::connect(address).await
            })
        });
        Ok(select_ok(attempts).await?.0)
    }

    async fn through(&self, proxy: &Intercept) -> io::Result<TcpStream> {
        // The proxy would resolve a name again, and an untrusted name could then answer differently.
        let target = match (self.reach, self.addresses.first()) {
            (Reach::Public, Some(checked)) => {
                format!("https://{checked}").parse().map_err(io::Error::other)?
            }
            (Reach::Public, None) => return Err(io::Error::other("the name has no address")),
            (Reach::Named, _) => authority(&self.name, self.port)?,
        };
        let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
        if let Some(credential) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credential.clone());
        }
        match tunnel.call(target).await {
            Ok(stream) => Ok(stream.into_inner()),
            Err(error) => Err(io::Error::other(format!("through HTTPS_PROXY: {}", with_causes(&error)))),
        }
    }
}

fn authority(name: &str, port: u16) -> io::Result<Uri> {
    format!("https://{name}:{port}").parse().map_err(io::Error::other)
}

/// `HTTPS_PROXY` and `NO_PROXY`. A service on this machine, such as a local model, is never proxied.
static PROXIES: LazyLock<Option<Matcher>> = LazyLock::new(|| {
    let first = |names: &[&str]| names.iter().find_map(|name| env::var(name).ok()).unwrap_or_default();
    let exempt = format!("localhost,127.0.0.0/8,::1,{}", first(&["NO_PROXY", "no_proxy"]));
    Matcher::builder().https(first(&["HTTPS_PROXY", "https_proxy"])).no(exempt).build_strict().ok()
});

pub(super) const CONNECT_TIME: Duration = Duration::from_secs(20);
const STAGGER: Duration = Duration::from_millis(250);
const KEEPALIVE_SECONDS: u32 = 30;
