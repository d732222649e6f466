//! How much one agent may do.

use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use sandbox_net::budget::Budget;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_state::{Admission, Store};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// An agent's cap, suspension and budgets.
pub(crate) struct Limits {
    store: Arc<dyn Store>,
    agent: String,
    pub memory: Budget,
    pub disk: Budget,
    calls: Arc<Semaphore>,
    dry_run_writes: DefaultDirectRateLimiter,
}

impl Limits {
    pub fn new(store: Arc<dyn Store>, agent: &str, memory: Budget) -> Self {
        Self {
            store,
            agent: agent.to_owned(),
            memory,
            disk: Budget::disk(),
            calls: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
            dry_run_writes: limiter(1, 1000),
        }
    }

    /// Checks that the agent is not suspended and, with a cap, counts one call against it.
    pub async fn admit(&self, cap: Option<u32>) -> Result<(), Refusal> {
        match self.store.admit(&self.agent, cap).await? {
            Admission::Admitted => Ok(()),
            Admission::Suspended => Err(Refusal::new(
                Reason::Suspended,
                "The operator has suspended this agent. Stop, and report what is left to do.",
            )),
            Admission::Full { room_at } => {
                let message = format!(
                    "This agent has used its {} calls an hour. There is room again at {room_at:.0}.",
                    cap.unwrap_or_default()
                );
                Err(Refusal::new(Reason::Cap, message))
            }
        }
    }

    /// A place among a gateway caller's calls in progress.
    pub fn begin_call(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        let busy =
            |_| Refusal::new(Reason::Busy, "This agent has too many calls in progress. Let some finish.");
        self.calls.clone().try_acquire_owned().map_err(busy)
    }

    /// A dry run's writes do not count against the cap, yet each leaves its input in the log.
    pub fn admit_dry_run_write(&self) -> Result<(), Refusal> {
        let message = "After its first 1,000 writes, a dry run takes one a second. Slow down.";
        self.dry_run_writes.check().map_err(|_| Refusal::new(Reason::Busy, message))
    }
}

pub(crate) fn limiter(per_second: u32, burst: u32) -> DefaultDirectRateLimiter {
    let positive = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
    RateLimiter::direct(Quota::per_second(positive(per_second)).allow_burst(positive(burst)))
}

const CALLS_AT_ONCE: usize = 256;
