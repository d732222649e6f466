//! The store that a policy names.

use std::path::PathBuf;
use std::sync::Arc;

use sandbox_assembly::Access;
use sandbox_host::HostCommands;
use sandbox_policies::{Additions, Live, Policy};

use crate::paths;

/// The `--policy` flag of the commands that work on a store.
#[derive(clap::Args)]
pub struct StoreArgs {
    /// The policy whose [state] names the store [default: the default policy, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl StoreArgs {
    /// Opens the store, for a command that starts no agent. With no policy at all it is this host's own.
    pub fn open(&self) -> anyhow::Result<Access> {
        let path = self.policy.clone().map_or_else(paths::default_policy, Ok)?;
        let live = if self.policy.is_none() && !path.exists() {
            Live::fixed(Policy::default())
        } else {
            Live::open(&path, Additions::default())?
        };
        Access::open(Arc::new(live), &paths::state()?, &HostCommands::without_agent())
    }
}

/// Runs a command's work on the store to its end.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
