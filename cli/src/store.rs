//! The store that a policy names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandbox_assembly::Access;
use sandbox_host::HostCommands;
use sandbox_policies::{Additions, Live, Policy};

use crate::policy::accept;
use crate::{output, paths};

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
            open_accepted(&path)?
        };
        Access::open(Arc::new(live), &paths::state()?, &HostCommands::without_agent())
    }
}

/// A policy can name commands to run and people to trust, so an agent's edit does not count. It is no reason
/// to fail either: the agent could then keep itself from being suspended.
fn open_accepted(path: &Path) -> anyhow::Result<Live> {
    let live = Live::open(path, Additions::default());
    let digest = live.as_ref().ok().map(|live| live.starting().digest.as_str());
    let earlier = if path.is_file() { accept::unaccepted(path, digest)? } else { None };
    let Some(text) = earlier else { return Ok(live?) };
    let file = path.display().to_string();
    output::say(format_args!(
        "{file} changed while an agent could write it, so its earlier text counts until you run `sandbox policy accept {file}`"
    ));
    Ok(Live::fixed(Policy::parse(&file, text, &Additions::default())?))
}

/// Runs a command's work on the store to its end.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
