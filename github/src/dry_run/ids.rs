//! Ids for objects that do not exist, from ranges that GitHub is far from reaching for their kind.

use std::sync::atomic::{AtomicU32, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A placeholder id, and where the reply to the real write will have the real one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placeholder {
    /// The id as text, whether it is a number or not.
    #[serde(rename = "simulated")]
    pub id: String,
    /// A JSON pointer to the real id, or to a `url` that ends in it.
    pub pointer: String,
}

/// The kinds of id.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Of an issue or a pull request. GraphQL holds these in 32 bits.
    Number,
    Database,
    Node,
    GitObject,
}

/// Hands out each id once.
#[derive(Default)]
pub(super) struct Ids(AtomicU32);

impl Ids {
    pub(super) fn next(&self, kind: Kind) -> Value {
        let serial = self.0.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        match kind {
            Kind::Number => (NUMBERS + u64::from(serial) % SERIALS).into(),
            Kind::Database => (DATABASE_IDS + u64::from(serial) % SERIALS).into(),
            Kind::Node => format!("{NODES}{serial}").into(),
            Kind::GitObject => format!("{GIT_OBJECTS}{serial:08x}").into(),
        }
    }
}

/// Whether `text` is an id from one of the reserved ranges.
pub(crate) fn is_placeholder(text: &str) -> bool {
    let is_reserved =
        |id| [NUMBERS, DATABASE_IDS].iter().any(|start| (*start..start + SERIALS).contains(&id));
    text.starts_with(NODES) || text.starts_with(GIT_OBJECTS) || text.parse().is_ok_and(is_reserved)
}

/// An id as text, whether JSON has it as a number or as a string.
pub(super) fn text_of(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

const NUMBERS: u64 = 2_000_000_000;
const DATABASE_IDS: u64 = 9_000_000_000_000_000;
const SERIALS: u64 = 100_000_000;
const NODES: &str = "SIMULATED_";
const GIT_OBJECTS: &str = "51301a7ed00000000000000000000000";
