//! The store that a policy names.

use std::path::PathBuf;
use std::sync::Arc;

use sandbox_host::HostCommands;
use sandbox_policies::{Additions, Policy, Settings};
use sandbox_state::Store;

use crate::paths;

/// The store, for a command that starts no agent.
pub fn open(settings: &Settings) -> anyhow::Result<Arc<dyn Store>> {
    sandbox_assembly::open_store(settings, &paths::state()?, &HostCommands::without_agent())
}

/// The `--policy` flag of the commands that work on a store.
#[derive(clap::Args)]
pub struct StoreArgs {
    /// The policy whose [state] names the store [default: the default policy, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl StoreArgs {
    /// Reads the policy. With no file at all it is empty, which means this host's own store.
    pub fn policy(&self) -> anyhow::Result<Policy> {
        let path = self.policy.clone().map_or_else(paths::default_policy, Ok)?;
        if self.policy.is_none() && !path.exists() {
            return Ok(Policy::default());
        }
        Ok(Policy::read(&path, &Additions::default())?)
    }
}

/// Runs a command's work on the store to its end.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
