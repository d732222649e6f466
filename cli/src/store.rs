//! The store that a policy names.

use std::sync::Arc;

use sandbox_policies::Settings;
use sandbox_state::{Embedded, Store};

use crate::paths;

/// Opens the store. It needs no runtime, and connects to nothing until it is used.
pub fn open(settings: &Settings) -> anyhow::Result<Arc<dyn Store>> {
    anyhow::ensure!(settings.state.is_none(), "this build has no shared store: remove [state]");
    Ok(Arc::new(Embedded::open(&paths::state()?)))
}
