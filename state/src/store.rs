//! What a store must provide.

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use jiff::Timestamp;

use crate::{Error, Notary, Table};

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

/// Runs work that may wait for the disk, or for a lock, off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|stop| Error::Unavailable(stop.to_string()))?
}
