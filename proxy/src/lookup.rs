//! The proxy's own questions to GitHub: paced, and recorded like any call.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Response;
use sandbox_github::{Api, Filter, Lookup};
use sandbox_policies::call::{Reason, Refusal, Request};
use sandbox_receipts::Kind;
use tokio::time::{sleep, timeout};

use crate::caller::Caller;
use crate::receipt::Receipt;
use sandbox_net::intake::{Intake, IntakeError};
use sandbox_net::upstream::Lane;

impl Caller {
    pub fn api(&self) -> Api<'_> {
        Api { hosts: self.session.hosts(), lookup: self }
    }

    async fn look_up(&self, request: Request) -> Result<Response<Bytes>, Refusal> {
        self.admit(None).await?;
        let turn = async {
            while self.lookups.check().is_err() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        let message = "Judging this agent's calls has taken too many look-ups at GitHub. Wait a minute, then send this again.";
        timeout(PATIENCE, turn).await.map_err(|_| Refusal::new(Reason::Busy, message))?;
        let authorization = self.authorization().await.map_err(unavailable)?;
        self.require_room()?;

        let receipt = Receipt::of_request(
            self.session.scanner(),
            &request.method,
            &request.host,
            request.path_and_query.as_str(),
        );
        let receipt = Receipt { kind: Kind::Lookup, ..receipt };
        let sent = self
            .send_read(&request, Some(&authorization.bearer), Lane::Multiplexed)
            .await
            .map_err(|error| error.to_string());
        self.record(
            &receipt,
            None,
            sent.as_ref().ok().map(|reply| reply.status().as_u16()),
            sent.as_ref().err().map(String::as_str),
        )?;
        let (head, mut body) = sent.map_err(unavailable)?.into_parts();
        let receive = async { Intake::new(&mut body, Filter::LIMIT as u64)?.into_memory(&self.memory).await };
        match receive.await {
            Ok(body) => Ok(Response::from_parts(head, body)),
            Err(IntakeError::NoRoom(refusal)) => Err(refusal),
            Err(IntakeError::TooLarge { .. }) => Err(unavailable("the answer is too large".into())),
            Err(IntakeError::CutOff(cause)) => Err(unavailable(cause)),
        }
    }
}

impl Lookup for Caller {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response<Bytes>, Refusal>> {
        Box::pin(self.look_up(request))
    }
}

fn unavailable(why: String) -> Refusal {
    Refusal::new(
        Reason::FactUnavailable,
        format!("Something had to be looked up at GitHub first, and that failed: {why}."),
    )
}

const PATIENCE: Duration = Duration::from_secs(5);
