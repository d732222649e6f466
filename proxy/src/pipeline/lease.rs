//! Lets one call at a time merge or retarget in a repository, among all runs and gateways that share a store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sandbox_policies::Repository;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_state::{Store, Table};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

/// The repositories that one call holds. Those of a process that was killed lapse by themselves.
pub(crate) struct Leases {
    store: Arc<dyn Store>,
    held: Vec<(String, Vec<u8>)>,
    since: Option<Instant>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    taken: Timestamp,
    holder: String,
}

impl Leases {
    pub fn none(store: Arc<dyn Store>) -> Self {
        Self { store, held: Vec::new(), since: None }
    }

    pub fn are_held(&self) -> bool {
        self.since.is_some()
    }

    /// Takes each in turn. All callers give them in one order, so none waits for another that waits for it.
    pub async fn take(&mut self, repositories: &[Repository]) -> Result<(), Refusal> {
        let deadline = Instant::now() + PATIENCE;
        for repository in repositories {
            let key = hex::encode(Sha256::digest(repository.as_str()));
            while !self.try_take(&key).await? {
                if Instant::now() > deadline {
                    return Err(busy());
                }
                sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }

    /// Refuses if checking took so long that the leases could lapse before GitHub answers.
    pub fn require_time_left(&self) -> Result<(), Refusal> {
        if self.since.is_some_and(|since| since.elapsed() > LIFETIME / 2) { Err(busy()) } else { Ok(()) }
    }

    pub async fn release(&mut self) {
        self.since = None;
        for (key, record) in std::mem::take(&mut self.held) {
            // One that cannot be given back lapses.
            let _ = self.store.swap(Table::Leases, &key, Some(&record), None).await;
        }
    }

    async fn try_take(&mut self, key: &str) -> Result<bool, sandbox_state::Error> {
        let old = self.store.get(Table::Leases, key).await?;
        let holder = old.as_ref().and_then(|old| serde_json::from_slice::<Record>(old).ok());
        if holder.is_some_and(|it| Timestamp::now().duration_since(it.taken).unsigned_abs() < LIFETIME) {
            return Ok(false);
        }
        let record =
            Record { version: 1, taken: Timestamp::now(), holder: sandbox_common::random::hex::<8>() };
        let record = serde_json::json!(record).to_string().into_bytes();
        let is_taken = self.store.swap(Table::Leases, key, old.as_deref(), Some(&record)).await?;
        if is_taken {
            self.since.get_or_insert_with(Instant::now);
            self.held.push((key.to_owned(), record));
        }
        Ok(is_taken)
    }
}

fn busy() -> Refusal {
    Refusal::new(
        Reason::Busy,
        "Another merge or change of base is under way in this repository. Send this again in a few minutes.",
    )
}

const PATIENCE: Duration = Duration::from_secs(30);
const LIFETIME: Duration = Duration::from_secs(180);
