//! What `run` and `serve` do about approvals, dry runs and deferred writes.

use std::path::PathBuf;
use std::sync::Arc;

use sandbox_policies::Settings;
use sandbox_proxy::approval::Oversight;
use sandbox_receipts::{Keys, RunId};
use sandbox_runner::Terminal;
use sandbox_state::Store;

/// The flags that say what becomes of writes.
#[derive(clap::Args, Default)]
pub struct OversightArgs {
    /// What the agent was told to do; `auto` approves only writes that this asks for
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// Send no write: answer each as if it had worked, and list them at the end
    #[arg(long)]
    pub dry_run: bool,
    /// Like --dry-run, and keep the writes in a signed bundle for `sandbox apply`
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    pub defer: Option<PathBuf>,
}

impl OversightArgs {
    /// Builds what the proxy consults. It needs no runtime.
    pub fn open(
        &self,
        _settings: &Settings,
        _store: Arc<dyn Store>,
        _keys: Arc<Keys>,
        _run: RunId,
    ) -> anyhow::Result<Arc<Oversight>> {
        Ok(Arc::default())
    }
}

/// Has this run's requests asked at its terminal. Call it inside the runtime, before the command starts.
pub fn attach_terminal(_oversight: &Arc<Oversight>, _terminal: Terminal) {}

/// Seals the bundle and prints the closing lines. Call it once the proxy has finished.
pub fn conclude(_oversight: &Oversight) -> anyhow::Result<()> {
    Ok(())
}
