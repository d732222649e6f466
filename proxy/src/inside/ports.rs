//! Chosen ports of localhost, from inside to the host and from the host to inside.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpStream;

use super::{Destination, Dialer, Network};
use sandbox_net::splice;

impl Network {
    pub(super) async fn reach_host_port(self: Arc<Self>, client: TcpStream, port: u16) {
        let to = Destination { name: "localhost".into(), port };
        let check = || async {
            self.caller.policy().await?;
            self.caller.admit(None).await
        };
        if let Err(refusal) = check()
            .await
            .and_then(|()| self.caller.record(&self.receipt(&to), Some("ports.host"), None, None))
        {
            return self.turn_away(client, &to, refusal).await;
        }
        let addresses =
            [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
        if let Ok(server) = TcpStream::connect(&addresses[..]).await {
            let _ = server.set_nodelay(true);
            self.while_allowed(splice::both_ways(&client, &server), || async { check().await.is_ok() }).await;
        }
    }

    pub(super) async fn publish(self: Arc<Self>, client: TcpStream, port: u16, dialer: Dialer) {
        let receipt = self.receipt(&Destination { name: "localhost".into(), port });
        if self.caller.record(&receipt, Some("ports.publish"), None, None).is_err() {
            return;
        }
        let dial = move || {
            let server = dialer(port)?;
            server.set_nonblocking(true).and(server.set_nodelay(true))?;
            TcpStream::from_std(server)
        };
        if let Ok(Ok(server)) = tokio::task::spawn_blocking(dial).await {
            // Either side going away ends it, and neither needs telling.
            let _ = splice::both_ways(&client, &server).await;
        }
    }
}
