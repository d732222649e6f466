//! The tokens that the App has minted.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use parking_lot::Mutex;

/// The tokens that have been minted.
#[derive(Default)]
pub struct State {
    pub(super) tokens: Mutex<HashMap<String, Grant>>,
}

#[derive(Clone)]
pub(super) struct Grant {
    pub repositories: Vec<String>,
    pub permissions: BTreeMap<String, String>,
    pub expires: Timestamp,
}

impl State {
    /// Whether this is a live installation token.
    pub fn accepts(&self, token: &str) -> bool {
        self.grant(token).is_some()
    }

    pub(super) fn grant(&self, token: &str) -> Option<Grant> {
        self.tokens.lock().get(token).filter(|grant| grant.expires > Timestamp::now()).cloned()
    }
}
