//! Serves the sockets that are bound inside a sandbox, and decides what becomes of each connection.

mod intercept;
mod ports;
mod relay;
mod tunnel;

use std::io;
use std::net::{self, IpAddr};
use std::sync::Arc;

use sandbox_github::HostKind;
use sandbox_policies::Credential;
use sandbox_policies::call::{Reason, Refusal};
use secrecy::{ExposeSecret, SecretString};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;

use crate::Proxy;
use crate::caller::Caller;
use crate::receipt::Receipt;
use sandbox_net::dns::Names;
use sandbox_net::upstream::{Reach, Upstream};
use sandbox_net::{Authority, server};

/// One sandbox's network.
pub struct Inside {
    /// The name of its agent in the policy.
    pub agent: String,
    pub authority: Authority,
    /// What the agent has in place of the GitHub token.
    pub credential: String,
    pub keys: Vec<AttachedKey>,
    /// The local address of a connection to one of these is the address that the agent dialled.
    pub listeners: Vec<net::TcpListener>,
    pub dns: net::UdpSocket,
    /// Listeners inside, each for that port of the host's localhost.
    pub host_ports: Vec<(u16, net::TcpListener)>,
    /// Listeners on the host, each for that port of localhost inside.
    pub published: Vec<(u16, net::TcpListener)>,
    pub dialer: Dialer,
}

/// Connects to a port of localhost inside. It may block.
pub type Dialer = Arc<dyn Fn(u16) -> io::Result<net::TcpStream> + Send + Sync>;

/// A key that the agent may use but not see.
pub struct AttachedKey {
    pub credential: Arc<Credential>,
    /// What the agent has in its place.
    pub placeholder: String,
    pub value: SecretString,
}

/// What the connections of one sandbox share.
struct Network {
    caller: Arc<Caller>,
    authority: Authority,
    credential: String,
    keys: Vec<AttachedKey>,
    names: Names,
    /// For hosts that only a wildcard admits.
    public_upstream: Upstream,
    connections: Arc<Semaphore>,
}

/// Where the agent meant to connect.
#[derive(Clone)]
struct Destination {
    name: Arc<str>,
    port: u16,
}

impl Proxy {
    /// Serves a sandbox until [`Proxy::finish`].
    pub fn serve(&self, inside: Inside) -> io::Result<()> {
        let Inside { agent, authority, credential, keys, listeners, dns, host_ports, published, dialer } =
            inside;
        let caller = self.caller(&agent);
        keys.iter().for_each(|key| caller.session.add_credential(key.value.expose_secret()));
        let network = Arc::new(Network {
            caller,
            authority,
            credential,
            keys,
            names: Names::default(),
            public_upstream: Upstream::reaching(Reach::Public),
            connections: Arc::new(Semaphore::new(CONNECTIONS)),
        });

        dns.set_nonblocking(true)?;
        let (dns, resolver) = (UdpSocket::from_std(dns)?, network.clone());
        self.shared.server.spawn(async move { resolver.names.serve(dns).await });
        for listener in listeners {
            network.listen(listener, Network::route)?;
        }
        for (port, listener) in host_ports {
            network.listen(listener, move |network, stream| network.reach_host_port(stream, port))?;
        }
        for (port, listener) in published {
            let dialer = dialer.clone();
            network.listen(listener, move |network, stream| network.publish(stream, port, dialer.clone()))?;
        }
        Ok(())
    }
}

impl Network {
    fn listen<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        listener: net::TcpListener,
        serve: impl Fn(Arc<Self>, TcpStream) -> F + Send + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, network) = (TcpListener::from_std(listener)?, self.clone());
        self.caller.shared.server.spawn(async move {
            loop {
                let stream = server::accept(&listener).await;
                let Ok(place) = network.connections.clone().try_acquire_owned() else {
                    let message = format!("The agent has {CONNECTIONS} connections open already.");
                    network.caller.refuse(
                        &network.receipt(&network.destination(&stream).0),
                        Refusal::new(Reason::Busy, message),
                    );
                    continue;
                };
                let serving = Box::pin(serve(network.clone(), stream));
                network.caller.shared.server.spawn(async move {
                    serving.await;
                    drop(place);
                });
            }
        });
        Ok(())
    }

    async fn route(self: Arc<Self>, stream: TcpStream) {
        let (to, is_named) = self.destination(&stream);
        let session = &self.caller.session;
        let refuse = |message: String| Refusal::new(Reason::Host, message);
        let refusal = match session.hosts().classify(&to.name) {
            _ if !is_named => {
                refuse(format!("{} is a bare address, which is never reachable. Connect by name.", to.name))
            }
            HostKind::Served | HostKind::Unserved if to.port == HTTPS => {
                return self.intercept(stream, to).await;
            }
            HostKind::Served | HostKind::Unserved => {
                refuse(format!("GitHub is reachable over HTTPS only, not on port {}.", to.port))
            }
            HostKind::Other => match self.admit_host(&to).await {
                Ok(_) if to.port != HTTP && self.keys_for(&to).next().is_some() => {
                    return Box::pin(self.relay(stream, to)).await;
                }
                Ok(rule) => return Box::pin(self.tunnel(stream, to, rule)).await,
                Err(_) if to.port == HTTPS && session.expects_host(&to.name) => {
                    return self.intercept(stream, to).await;
                }
                Err(refusal) => refusal,
            },
        };
        Box::pin(self.turn_away(stream, &to, refusal)).await;
    }

    /// The destination, and whether our resolver gave its address to a name.
    fn destination(&self, stream: &TcpStream) -> (Destination, bool) {
        let address = stream.local_addr().unwrap_or_else(|_| ([0, 0, 0, 0], 0).into());
        let name = match address.ip().to_canonical() {
            IpAddr::V4(address) => self.names.behind(address),
            IpAddr::V6(_) => None,
        };
        let is_named = name.is_some();
        (
            Destination {
                name: name.unwrap_or_else(|| address.ip().to_canonical().to_string().into()),
                port: address.port(),
            },
            is_named,
        )
    }

    fn receipt(&self, to: &Destination) -> Receipt {
        Receipt::of_connection(self.caller.session.scanner(), &to.name, to.port)
    }
}

impl Destination {
    /// Refuses a server name or a `Host` other than the name that was dialled.
    fn require_same(&self, claimed: &str) -> Result<(), Refusal> {
        if claimed.strip_suffix('.').unwrap_or(claimed).eq_ignore_ascii_case(&self.name) {
            return Ok(());
        }
        let message = format!(
            "The connection is to {}, but it asks for {claimed:?}. Connect to each host by its own name.",
            self.name
        );
        Err(Refusal::new(Reason::Host, message))
    }

    /// Takes out the host that a request names, and refuses any but this one.
    fn require_host(&self, head: &mut http::request::Parts) -> Result<(), Refusal> {
        if matches!(head.method, http::Method::CONNECT | http::Method::TRACE) {
            return Err(Refusal::malformed(format!("{} is never passed on.", head.method)));
        }
        let is_plain = |authority: &http::uri::Authority| !authority.as_str().contains('@');
        let authority = sandbox_net::headers::take_authority(head).filter(is_plain);
        let authority =
            authority.ok_or_else(|| Refusal::new(Reason::Host, "The request must name exactly one host."))?;
        let is_same_port = authority.port_u16().is_none_or(|port| port == self.port);
        self.require_same(if is_same_port { authority.host() } else { authority.as_str() })
    }
}

const HTTPS: u16 = 443;
const HTTP: u16 = 80;
const CONNECTIONS: usize = 1024;
