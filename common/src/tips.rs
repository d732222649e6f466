//! The commits at which GitHub said that its branches and tags stand.
//!
//! The proxy notes them, and the workspace asks: the agent can write any remote-tracking ref that it likes.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

/// Object ids in hexadecimal. Clones share one set.
#[derive(Clone, Debug, Default)]
pub struct Tips(Arc<Mutex<BTreeSet<String>>>);

impl Tips {
    /// Past a million, an id is not noted, so what it holds is not taken for GitHub's.
    pub fn add(&self, id: &str) {
        let mut ids = self.0.lock();
        if ids.len() < 1_000_000 {
            ids.insert(id.to_owned());
        }
    }

    /// All that were noted so far.
    pub fn all(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }
}
