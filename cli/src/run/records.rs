//! What outlasts a run: its log, and the store of counters and approvals.

use std::path::PathBuf;
use std::sync::Arc;

use sandbox_policies::{Agent, Live, Settings};
use sandbox_proxy::Config;
use sandbox_proxy::Oversight;
use sandbox_receipts::{Keys, Log, Opening, RunId};
use sandbox_runner::Enforcer;
use sandbox_state::Store;

use super::Args;
use crate::{paths, store};
use sandbox_workspace::environment::Secrets;

pub struct Records {
    /// The file of the log.
    pub receipts: PathBuf,
    pub oversight: Arc<Oversight>,
    state: PathBuf,
    run: RunId,
    keys: Arc<Keys>,
    store: Arc<dyn Store>,
}

impl Records {
    pub fn open(
        args: &Args,
        settings: &Settings,
        commands: sandbox_host::HostCommands,
    ) -> anyhow::Result<Self> {
        let (state, run) = (paths::state()?, RunId::generate()?);
        let (keys, store) = (Arc::new(Keys::open(&state)?), store::open(settings)?);
        if settings.state.is_some() {
            store::block_on(async { Ok(store.check().await?) })?;
        }
        let oversight = args.oversight.open(settings, store.clone(), keys.clone(), run, commands)?;
        let receipts = args.receipts.clone().unwrap_or_else(|| sandbox_receipts::default_path(&state, run));
        Ok(Self { receipts, oversight, state, run, keys, store })
    }

    pub fn start_log(
        &self,
        args: &Args,
        agent: &Agent,
        enforcer: Enforcer,
        secrets: &Secrets,
    ) -> anyhow::Result<Log> {
        let opening = Opening {
            agent: Some(agent.name.clone()),
            command: args.command.iter().map(|word| secrets.redact(&word.to_string_lossy())).collect(),
            task: args.oversight.task.as_deref().map(|task| secrets.redact(task)),
            enforcer: Some(enforcer.to_string()),
            policy: agent.effective(),
            ..Opening::default()
        };
        Ok(Log::create(&self.receipts, self.run, &self.keys, opening)?)
    }

    /// For a proxy that keeps these records.
    pub fn config(&self, live: &Arc<Live>, log: &Log) -> Config {
        Config {
            live: live.clone(),
            log: log.clone(),
            store: self.store.clone(),
            oversight: self.oversight.clone(),
            spool_folder: self.state.clone(),
        }
    }
}
