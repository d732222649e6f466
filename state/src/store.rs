//! What a store must provide.

use std::io;
use std::path::PathBuf;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use sandbox_policies::call::{Reason, Refusal};

use crate::Notary;

/// State shared by every run and gateway of a host or a fleet.
///
/// Each operation is atomic across all of them. Keys consist of ASCII letters, digits and `-`.
pub trait Store: Send + Sync {
    /// Says why the store cannot be relied on, if so. Every other operation would fail likewise.
    fn check(&self) -> Reply<'_, ()>;

    /// Counts one call against `cap` calls in any hour, unless the agent is suspended or the hour
    /// is full. With no cap, nothing is counted and only the suspension is checked.
    fn admit<'a>(&'a self, agent: &'a str, cap: Option<u32>) -> Reply<'a, Admission>;

    /// In a store that other hosts can write, whose signatures make a credential count.
    fn notary(&self) -> Option<&dyn Notary> {
        None
    }

    /// Suspends or resumes an agent or [`EVERYONE`], durably, from its next call on.
    fn set_suspended<'a>(&'a self, agent: &'a str, suspended: bool) -> Reply<'a, ()>;

    /// Every agent that has been counted or suspended, in order of name.
    fn standings(&self) -> Reply<'_, Vec<Standing>>;

    /// The record under `key`.
    fn get<'a>(&'a self, table: Table, key: &'a str) -> Reply<'a, Option<Vec<u8>>>;

    /// The last few dozen bytes of the record under `key`, which cost far less than all of it.
    fn tail<'a>(&'a self, table: Table, key: &'a str) -> Reply<'a, Option<Vec<u8>>>;

    /// Ticks whenever one of these tables may have changed. Call it inside a runtime.
    fn watch(&self, tables: &[Table]) -> Result<BoxStream<'static, ()>, Error>;

    /// The keys of a table, in any order.
    fn keys(&self, table: Table) -> Reply<'_, Vec<String>>;

    /// Replaces the record with `new` if it still equals `old`, and says whether it did.
    /// `None` stands for no record. Once this returns, the change survives a loss of power.
    fn swap<'a>(
        &'a self,
        table: Table,
        key: &'a str,
        old: Option<&'a [u8]>,
        new: Option<&'a [u8]>,
    ) -> Reply<'a, bool>;
}

impl dyn Store {
    /// Removes the record under `key`, whatever it holds.
    pub(crate) async fn remove(&self, table: Table, key: &str) -> Result<(), Error> {
        while let Some(old) = self.get(table, key).await? {
            if self.swap(table, key, Some(&old), None).await? {
                break;
            }
        }
        Ok(())
    }
}

/// Stands for every agent of a store, those that have yet to run too. No agent can have this name.
pub const EVERYONE: &str = "*";

/// How many bytes [`Store::tail`] gives.
pub const TAIL: u64 = 64;

/// The future result of an operation on a [`Store`].
pub type Reply<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Whether a call may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    /// The cap is used up until `room_at`.
    Full {
        room_at: Timestamp,
    },
    Suspended,
}

/// An agent's state and its use of the cap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    pub agent: String,
    pub suspended: bool,
    pub calls_in_last_hour: u64,
}

/// A set of records with keys of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Requests for approval, with their answers.
    Approvals,
    /// A marker for each approval that has been used.
    Spent,
    /// A marker for each person who is watching for requests.
    Watchers,
    /// A marker for each client that waits for an answer.
    Held,
    /// Gateway credentials, by their hashes.
    Credentials,
    /// Who is merging or retargeting in a repository just now.
    Leases,
    /// How far each deferred write has got.
    Applied,
    /// In a shared store, suspensions with the signatures that lift them.
    Ledger,
    /// A marker for each agent whose processes are to end.
    Endings,
    /// What each agent of a gateway has read and written in the last day.
    Marks,
}

impl Table {
    /// The table's name in storage.
    pub fn name(self) -> &'static str {
        match self {
            Self::Approvals => "approvals",
            Self::Spent => "spent",
            Self::Watchers => "watchers",
            Self::Held => "held",
            Self::Credentials => "credentials",
            Self::Leases => "leases",
            Self::Marks => "marks",
            Self::Applied => "applied",
            Self::Ledger => "ledger",
            Self::Endings => "endings",
        }
    }
}

/// Why the state cannot be used. Each message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}; check its permissions and the free space", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "the call counter {} is damaged or from another version; delete it, which resets this \
         agent's count and lifts any suspension",
        .0.display()
    )]
    Counter(PathBuf),
    #[error("the record {}/{key} is damaged or from another version ({cause}); delete it", table.name())]
    Record { table: Table, key: String, cause: serde_json::Error },
    #[error(
        "this host may only ask; to let it answer and administer, add the key that `sandbox keys public --current` \
         prints to `approvers` under [approvals], in the policy of every host"
    )]
    NotApprover,
    /// A failure that the store has described itself.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let message =
            format!("The sandbox's own state cannot be used, which the operator must mend: {error}.");
        Self::new(Reason::StateUnavailable, message)
    }
}

/// Runs work that may wait for the disk, or for a lock, off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|stop| Error::Unavailable(stop.to_string()))?
}
