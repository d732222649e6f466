//! Chosen ports of localhost, from inside to the host and from the host to inside.

use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpStream;

use super::destination::Destination;
use super::network::Network;
use sandbox_net::{ReservedPort, splice};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_receipts::Meter;

/// Connects to a port of localhost inside. It may block.
pub type Dialer = Arc<dyn Fn(u16) -> io::Result<net::TcpStream> + Send + Sync>;

pub(super) async fn reach_host(network: Arc<Network>, client: TcpStream, port: u16) {
    let to = Destination { name: "localhost".into(), port };
    let addresses =
        [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
    let check = || async {
        if addresses.into_iter().any(ReservedPort::is_at) {
            let message = format!("Port {port} is the sandbox's own console, which no agent may reach.");
            return Err(Refusal::new(Reason::Host, message));
        }
        network.caller.policy().await?.require_open()?;
        network.caller.limits.admit(None).await
    };
    let record = |()| network.caller.recorder.tunnel(&network.receipt(&to), "ports.host");
    let meter = match check().await.and_then(record) {
        Ok(meter) => meter,
        Err(refusal) => return network.turn_away(client, &to, refusal).await,
    };
    if let Ok(server) = TcpStream::connect(&addresses[..]).await {
        let _ = server.set_nodelay(true);
        network.while_allowed(relay(&client, &server, &meter), || async { check().await.is_ok() }).await;
    }
}

pub(super) async fn publish(network: Arc<Network>, client: TcpStream, port: u16, dialer: Dialer) {
    let receipt = network.receipt(&Destination { name: "localhost".into(), port });
    if let Err(refusal) = network.caller.policy().await.map_or(Ok(()), |policy| policy.require_open()) {
        return drop(network.caller.recorder.refuse(&receipt, refusal));
    }
    let Ok(meter) = network.caller.recorder.tunnel(&receipt, "ports.publish") else { return };
    let dial = move || {
        let server = dialer(port)?;
        server.set_nonblocking(true).and(server.set_nodelay(true))?;
        TcpStream::from_std(server)
    };
    if let Ok(Ok(server)) = tokio::task::spawn_blocking(dial).await {
        // Either side going away ends it, and neither needs telling.
        let _ = relay(&server, &client, &meter).await;
    }
}

/// Relays both ways until both have ended, or either fails.
async fn relay(agent: &TcpStream, host: &TcpStream, meter: &Meter) -> io::Result<((), ())> {
    tokio::try_join!(splice::one_way(agent, host, &meter.sent), splice::one_way(host, agent, &meter.received))
}
