//! Caps, approvals, suspensions and gateway credentials.
//!
//! A [`Store`] holds the little that must be shared between runs: a counter for each agent, and
//! tables of records that change atomically. [`Approvals`] and [`Credentials`] are written above
//! it, so they behave alike on every store.

pub mod approvals;
#[cfg(test)]
mod conformance;
pub mod credentials;
mod embedded;
pub mod ending;
mod error;
pub mod journal;
pub mod marks;
mod notary;
mod seen;
mod store;
mod table;
mod valkey;

pub use approvals::Approvals;
pub use credentials::Credentials;
pub use embedded::Embedded;
pub use error::Error;
pub use notary::{Notary, Purpose, Role};
pub use seen::Seen;
pub use store::{Admission, EVERYONE, Reply, Standing, Store};
pub use table::Table;
pub use valkey::Valkey;

use sha2::{Digest, Sha256};

/// A name of any length and alphabet as a key that every store accepts.
fn key_for(name: &str) -> String {
    hex::encode(Sha256::digest(name))
}
