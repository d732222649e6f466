//! Which requests have a client that still waits for the answer.

use std::collections::HashSet;

use jiff::Timestamp;
use sandbox_common::random;

use super::marker;
use super::queue::Approvals;
use super::record::ApprovalRequest;
use crate::{Error, Table};

/// A sign that one client waits. It lapses by itself, in case its run is killed.
pub struct Hold(String);

/// The requests that were held at one moment.
pub struct Held(HashSet<String>);

impl Approvals {
    /// Says that a client waits for the answer to the request with this binding, at most until `lapses`.
    pub async fn hold(&self, binding: &str, lapses: Timestamp) -> Result<Hold, Error> {
        let key = marker::key(lapses, &format!("{binding}-{}", random::hex::<4>()));
        marker::set(&*self.store, Table::Held, &key).await?;
        Ok(Hold(key))
    }

    /// Takes back what [`hold`](Self::hold) said.
    pub async fn release(&self, hold: Hold) -> Result<(), Error> {
        self.store.remove(Table::Held, &hold.0).await
    }

    /// Ask after reading the requests: a hold is older than its request.
    pub async fn held(&self) -> Result<Held, Error> {
        let keys = marker::sweep(&*self.store, Table::Held).await?;
        Ok(Held(keys.iter().filter_map(|key| Some(key.split('-').nth(1)?.to_owned())).collect()))
    }
}

impl Held {
    /// Whether a client waits for this request's answer.
    pub fn contains(&self, request: &ApprovalRequest) -> bool {
        self.0.contains(&request.question.binding)
    }
}
