//! What the steps of judging share.

use std::fmt::Display;

use crate::Agent;
use crate::call::{Call, Facts, Need, Reason, Refusal};

/// One call before one version of the policy.
#[derive(Clone, Copy)]
pub(super) struct Check<'a> {
    pub(super) agent: &'a Agent,
    pub(super) call: &'a Call,
    pub(super) facts: &'a Facts,
}

/// Why judging ends short of a permit.
#[derive(Debug)]
pub enum Stop {
    /// The call is refused.
    Refuse(Refusal),
    /// These must be answered first.
    Need(Vec<Need>),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refuse(refusal)
    }
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Need(vec![need])
    }
}

/// Checks every item, so that a refusal of the last spares the look-ups for the first.
pub(super) fn check_all<T>(
    items: impl IntoIterator<Item = T>,
    mut check: impl FnMut(T) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let mut needs = Vec::new();
    for item in items {
        match check(item) {
            Ok(()) => {}
            Err(Stop::Need(more)) => needs.extend(more),
            refusal => return refusal,
        }
    }
    if needs.is_empty() {
        return Ok(());
    }
    let mut seen = std::collections::HashSet::new();
    needs.retain(|need| seen.insert(need.clone()));
    Err(Stop::Need(needs))
}

pub(super) fn nothing_to_admit() -> Refusal {
    Refusal::new(Reason::NoRule, "The request matches no operation that the sandbox knows.")
}

/// The first few items, for a message.
pub(super) fn list(items: &[impl Display]) -> String {
    const SHOWN: usize = 10;
    let shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
