//! Which requests have a client that still waits for the answer.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;

use jiff::Timestamp;
use sandbox_common::random;
use tokio::time::timeout;

use super::marker;
use super::queue::{Approvals, PRESENCE};
use super::record::ApprovalRequest;
use crate::{Error, Table};

/// A sign that one client waits. It lapses by itself, in case its run is killed.
pub(crate) struct Hold(String);

/// The requests that were held at one moment.
pub struct Held(HashSet<String>);

impl Approvals {
    /// Says, for as long as `waiting` takes, that a client waits for the request with this binding.
    /// If the process is killed, that lapses within [`PRESENCE`].
    pub async fn holding<T>(&self, binding: &str, waiting: impl Future<Output = T>) -> Result<T, Error> {
        let renew = || self.hold(binding, Timestamp::now() + PRESENCE);
        let (mut holds, mut waiting) = (VecDeque::from([renew().await?]), pin!(waiting));
        let outcome = loop {
            if let Ok(outcome) = timeout(PRESENCE.unsigned_abs() / 3, &mut waiting).await {
                break outcome;
            }
            // Two overlap, so that whoever is listing them just now finds one.
            if holds.len() > 1
                && let Some(oldest) = holds.pop_front()
            {
                self.release(oldest).await.unwrap_or_else(warn);
            }
            holds.extend(renew().await.map_err(warn));
        };
        for hold in holds {
            self.release(hold).await.unwrap_or_else(warn);
        }
        Ok(outcome)
    }

    /// Says that a client waits for the answer to the request with this binding, at most until `lapses`.
    pub(crate) async fn hold(&self, binding: &str, lapses: Timestamp) -> Result<Hold, Error> {
        let key = marker::key(lapses, &format!("{binding}-{}", random::hex::<4>()));
        marker::set(&*self.store, Table::Held, &key).await?;
        Ok(Hold(key))
    }

    /// Takes back what [`hold`](Self::hold) said.
    pub(crate) async fn release(&self, hold: Hold) -> Result<(), Error> {
        self.store.remove(Table::Held, &hold.0).await
    }

    /// Ask after reading the requests: a hold is older than its request.
    pub async fn held(&self) -> Result<Held, Error> {
        let keys = marker::sweep(&*self.store, Table::Held).await?;
        Ok(Held(keys.iter().filter_map(|key| Some(key.split('-').nth(1)?.to_owned())).collect()))
    }
}

fn warn(cause: Error) {
    tracing::warn!("the queue may be wrong about whether a client waits: {cause}");
}

impl Held {
    /// Whether a client waits for this request's answer.
    pub fn contains(&self, request: &ApprovalRequest) -> bool {
        self.0.contains(&request.question.binding)
    }
}
