//! The proxy's own questions to GitHub: paced, and recorded like any call.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use governor::DefaultDirectRateLimiter;
use http::Response;
use sandbox_github::{Filter, Lookup, ReadOnly};
use sandbox_net::intake::{Intake, IntakeError};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_receipts::Kind;
use tokio::time::{sleep, timeout};

use crate::limits::{Limits, limiter};
use crate::receipt::Receipt;
use crate::recorder::Recorder;
use crate::send::Sender;

/// The look-ups that one agent's calls cause.
pub(crate) struct Lookups {
    sender: Arc<Sender>,
    recorder: Arc<Recorder>,
    limits: Arc<Limits>,
    pace: DefaultDirectRateLimiter,
}

impl Lookups {
    pub fn new(sender: Arc<Sender>, recorder: Arc<Recorder>, limits: Arc<Limits>) -> Self {
        Self { sender, recorder, limits, pace: limiter(1, 1000) }
    }

    async fn look_up(&self, request: ReadOnly) -> Result<Response<Bytes>, Refusal> {
        self.limits.admit(None).await?;
        let turn = async {
            while self.pace.check().is_err() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        let message = "Judging this agent's calls has taken too many look-ups at GitHub. Wait a minute, then send this again.";
        timeout(PATIENCE, turn).await.map_err(|_| Refusal::new(Reason::Busy, message))?;
        self.sender.ready().await.map_err(unavailable)?;
        self.recorder.require_room()?;

        let receipt = self.recorder.request(&request.method, &request.host, request.path_and_query.as_str());
        let sent = self.sender.look_up(&request).await;
        self.recorder.record(
            &Receipt { kind: Kind::Lookup, ..receipt },
            None,
            sent.as_ref().ok().map(|reply| reply.status().as_u16()),
            sent.as_ref().err().map(ToString::to_string).as_deref(),
        )?;
        let (head, mut body) = sent.map_err(unavailable)?.into_parts();
        let receive =
            async { Intake::new(&mut body, Filter::LIMIT as u64)?.into_memory(&self.limits.memory).await };
        match receive.await {
            Ok(body) => Ok(Response::from_parts(head, body)),
            Err(IntakeError::NoRoom(refusal)) => Err(refusal),
            Err(IntakeError::TooLarge { .. }) => {
                Err(unavailable(format_args!("the answer is over {} MiB", Filter::LIMIT >> 20)))
            }
            Err(IntakeError::CutOff(cause)) => Err(unavailable(cause)),
        }
    }
}

impl Lookup for Lookups {
    fn send(&self, request: ReadOnly) -> BoxFuture<'_, Result<Response<Bytes>, Refusal>> {
        Box::pin(self.look_up(request))
    }
}

fn unavailable(why: impl Display) -> Refusal {
    Refusal::new(
        Reason::FactUnavailable,
        format!("Something had to be looked up at GitHub first, and that failed: {why}."),
    )
}

const PATIENCE: Duration = Duration::from_secs(5);
