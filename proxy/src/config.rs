//! What a proxy is made of.

use std::path::PathBuf;
use std::sync::Arc;

use sandbox_approvals::Inbox;
use sandbox_github::Hosts;
use sandbox_host::HostCommands;
use sandbox_net::server::Server;
use sandbox_net::upstream::Upstream;
use sandbox_policies::Live;
use sandbox_receipts::Log;
use sandbox_state::Store;

use crate::dry_run::DryRun;
use crate::retries::Retries;
use crate::tally::Counter;

/// What a proxy judges by, and where it keeps things.
pub struct Config {
    pub live: Arc<Live>,
    pub log: Log,
    pub store: Arc<dyn Store>,
    pub approver: Approver,
    /// With this, writes go here, and the proxy has no way to send one.
    pub dry_run: Option<Arc<DryRun>>,
    /// For the command that prints the token.
    pub commands: HostCommands,
    /// Where large bodies wait, in files with no name, while they are checked.
    pub spool_folder: PathBuf,
}

/// Who clears the writes that the policy does not let through by itself.
#[derive(Clone)]
pub struct Approver {
    /// Where they ask.
    pub inbox: Arc<Inbox>,
    /// A person who has seen every write beforehand, so that only those with an alert that was not shown ask.
    pub reviewer: Option<String>,
}

/// What every agent's calls share.
pub(crate) struct Shared {
    pub config: Config,
    pub server: Server,
    pub upstream: Upstream,
    pub counter: Counter,
    pub retries: Retries,
}

impl Config {
    pub(crate) fn hosts(&self) -> Hosts {
        Hosts::new(self.live.starting().settings.host.as_deref())
    }
}
