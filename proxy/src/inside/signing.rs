//! `sign_commits`: git inside sends a commit to a name that exists nowhere else, and gets its signature.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use sandbox_host::{SignError, Signer};
use sandbox_net::Body;
use sandbox_net::intake::Intake;
use sandbox_net::server::{Client, Handler};
use sandbox_policies::call::{Reason, Refusal};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::destination::Destination;
use super::network::Network;
use crate::receipt::Receipt;

pub(super) async fn serve(network: Arc<Network>, stream: TcpStream, to: Destination) {
    network
        .caller
        .shared
        .server
        .serve_http1(stream, Arc::new(Signing { network: network.clone(), to }))
        .await;
}

struct Signing {
    network: Arc<Network>,
    to: Destination,
}

impl Handler for Signing {
    async fn answer(self: Arc<Self>, request: Request<Body>, _: Client) -> Response<Body> {
        let recorder = &self.network.caller.recorder;
        let mut receipt = recorder.request(request.method(), &self.to.name, request.uri().path());
        let signature = self.sign(request.into_body(), &mut receipt).await;
        signature.map_or_else(|refusal| recorder.refuse(&receipt, refusal), Response::new).map(Body::from)
    }

    fn turn_away(&self, refusal: Refusal) -> Response<Bytes> {
        self.network.refuse(&self.to, refusal)
    }
}

impl Signing {
    async fn sign(&self, mut body: Body, receipt: &mut Receipt) -> Result<Bytes, Refusal> {
        /// A key on a token may ask for a touch, and the user should be asked one at a time.
        static TURN: Mutex<()> = Mutex::const_new(());
        let caller = &self.network.caller;
        let commit =
            async { Intake::new(&mut body, LARGEST_COMMIT)?.into_memory(&caller.limits.memory).await };
        let commit = commit.await.map_err(|error| error.of_request())?;
        receipt.body_sha256 = Some(Sha256::digest(&commit).into());

        let _turn = TURN.lock().await;
        let policy = caller.policy().await?;
        let is_allowed = policy.agents().all(|agent| agent.sign_commits);
        let signer: Arc<Signer> = self.network.signer.clone().filter(|_| is_allowed).ok_or_else(|| {
            let refusal = Refusal::new(Reason::NoRule, "This agent may not sign. Commit with --no-gpg-sign.");
            policy.blame(refusal, |agent| !agent.sign_commits)
        })?;
        caller.limits.admit(None).await?;
        caller.recorder.require_room()?;
        let signed = tokio::task::spawn_blocking(move || signer.sign(&commit)).await;
        let signature =
            signed.unwrap_or_else(|cause| Err(std::io::Error::from(cause).into())).map_err(|error| {
                let is_by_rule = matches!(error, SignError::NotACommit | SignError::OtherCommitter(_));
                let reason = if is_by_rule { Reason::Denied } else { Reason::StateUnavailable };
                Refusal::new(reason, format!("It is not signed: {error}."))
            })?;
        caller.recorder.record(receipt, Some("sign_commits"), Some(200), None)?;
        Ok(signature.into())
    }
}

const LARGEST_COMMIT: u64 = 1 << 20;
