//! Connections to GitHub's hosts, whose requests go through the pipeline.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use sandbox_net::Body;
use sandbox_net::server::{Client, Handler};
use sandbox_policies::call::Refusal;
use tokio::net::TcpStream;

use super::destination::Destination;
use super::network::Network;
use crate::{identify, pipeline};

pub(super) async fn serve(network: Arc<Network>, stream: TcpStream, to: Destination) {
    if let Some(stream) = network.end_tls(stream, &to).await {
        network
            .caller
            .shared
            .server
            .serve_tls(stream, Arc::new(GitHub { network: network.clone(), to }))
            .await;
    }
}

/// A connection to one of GitHub's hosts.
struct GitHub {
    network: Arc<Network>,
    to: Destination,
}

impl Handler for GitHub {
    async fn answer(self: Arc<Self>, request: Request<Body>, client: Client) -> Response<Body> {
        let Self { network, to } = &*self;
        let (mut head, body) = request.into_parts();
        match to
            .require_host(&mut head)
            .and_then(|()| identify::require_own(&mut head.headers, &network.credential))
        {
            Ok(()) => {
                pipeline::answer(&network.caller, &to.name, head, body, client, Default::default()).await
            }
            Err(refusal) => network.refuse_request(to, Request::from_parts(head, body), refusal),
        }
    }

    fn turn_away(&self, refusal: Refusal) -> Response<Bytes> {
        self.network.refuse(&self.to, refusal)
    }
}
