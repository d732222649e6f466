//! Connections to other hosts, which pass undecrypted.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use ipnet::IpNet;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::judge::ConnectionPermit;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::destination::{Destination, HTTP, HTTPS};
use super::network::Network;
use crate::failure::bad_gateway;
use sandbox_net::greeting::{self, Claim};
use sandbox_net::splice;
use sandbox_net::tls::HANDSHAKE_TIME;
use sandbox_net::upstream::{DialError, Reach, Route, ranges};

pub(super) async fn serve(network: &Network, client: TcpStream, to: Destination, permit: ConnectionPermit) {
    network.names.keep(&to.name);
    // In some protocols the server speaks first. The client's first words are then checked when they come.
    let patience = if matches!(to.port, HTTPS | HTTP) { HANDSHAKE_TIME } else { SERVER_FIRST };
    let has_spoken = timeout(patience, client.peek(&mut [0])).await.is_ok();
    let opening = async {
        if has_spoken {
            check_greeting(&client, &to).await?;
        }
        network.caller.recorder.require_room()?;
        let dialled = dial(&permit).await;
        if let Err(forbidden @ DialError::Forbidden { .. }) = &dialled {
            return Err(Refusal::new(Reason::Host, format!("{forbidden}.")));
        }
        let (recorder, receipt) = (&network.caller.recorder, network.receipt(&to));
        match dialled.map_err(|error| error.to_string()) {
            Ok(server) => Ok(Ok((server, recorder.tunnel(&receipt, &permit.rule().text)?))),
            Err(why) => {
                recorder.record(&receipt, Some(&permit.rule().text), None, Some(&why)).map(|()| Err(why))
            }
        }
    };
    let (server, meter) = match opening.await {
        Ok(Ok(opened)) => opened,
        Ok(Err(why)) => return network.reply_with(client, &to, bad_gateway(&why)).await,
        Err(refusal) => return network.turn_away(client, &to, refusal).await,
    };
    let outwards = async {
        if !has_spoken && let Err(refusal) = check_greeting(&client, &to).await {
            network.refuse(&to, refusal);
            return Err(std::io::ErrorKind::PermissionDenied.into());
        }
        splice::one_way(&client, &server, &meter.sent).await
    };
    network.while_admitted(&to, outwards, splice::one_way(&server, &client, &meter.received)).await;
}

/// A tunnel's bytes could name any host at its address, so GitHub's addresses get none.
async fn dial(permit: &ConnectionPermit) -> Result<TcpStream, DialError> {
    let reach = if permit.rule().is_exact { Reach::Named } else { Reach::Public };
    let route = Route::to(permit.host().clone(), permit.port(), reach).await?;
    if route.addresses().any(is_githubs) {
        let kind = "one of GitHub's addresses, which are never tunnelled";
        return Err(DialError::Forbidden { name: permit.host().clone(), kind });
    }
    route.dial().await
}

fn is_githubs(address: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| ranges(include_str!("../../data/github-ranges.txt")));
    RANGES.iter().any(|range| range.contains(&address))
}

async fn check_greeting(client: &TcpStream, to: &Destination) -> Result<(), Refusal> {
    match greeting::peek(client).await {
        Ok(Claim::Host(claimed)) => to.require_same(&claimed),
        // A client that has gone sends nothing more.
        Ok(Claim::Nothing) | Err(_) => Ok(()),
        Ok(Claim::Unreadable) => Err(Refusal::malformed(
            "The connection starts as TLS or HTTP, but the host that it asks for cannot be read.",
        )),
    }
}

const SERVER_FIRST: Duration = Duration::from_millis(30);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn github_is_never_tunnelled() {
        for address in ["140.82.121.6", "185.199.110.133", "20.205.243.168", "2606:50c0:8000::154"] {
            assert!(is_githubs(address.parse().unwrap()), "{address}");
        }
        assert!(!is_githubs("93.184.215.14".parse().unwrap()));
    }
}
