//! What a run has done so far, where a later verdict depends on it.

use std::collections::{BTreeMap, BTreeSet};

use super::refusal::{Reason, Refusal};
use crate::{Operation, Repository};

/// One run's past, or under a gateway one agent's last day.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// The repositories that it has read with the token, or works in a clone of.
    pub read: BTreeSet<Repository>,
    /// Whether it has read others, which are not known or are too many to list.
    pub read_more: bool,
    /// Those whose text it has read in a public repository, and who cannot write there.
    pub strangers: Vec<String>,
    /// The issues and pull requests that it has opened.
    pub opened: BTreeSet<(Repository, u64)>,
    /// How often it has made each write that `max_writes` names.
    pub writes: BTreeMap<Operation, u32>,
}

/// A call's share of one entry of `max_writes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub operation: Operation,
    /// How often the call makes this write.
    pub count: u32,
    pub most: u32,
}

impl Quota {
    /// Refuses the call if it does not fit beside the writes that have been `made`.
    pub fn require_room(self, made: u32) -> Result<(), Refusal> {
        let Self { operation, count, most } = self;
        if made.saturating_add(count) <= most {
            return Ok(());
        }
        let message = format!(
            "`max_writes` allows {most} of {operation}. This agent has made {made}, and this call makes {count}. \
             Do not send it again."
        );
        Err(Refusal::new(Reason::Cap, message))
    }
}
