//! From a plan to a proxy, and back to what it left unsent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use sandbox_approvals::Inbox;
use sandbox_common::private;
use sandbox_host::HostCommands;
use sandbox_policies::Live;
use sandbox_proxy::dry_run::{DryRun, DryRunSummary};
use sandbox_proxy::{Approver, Config, Proxy};
use sandbox_receipts::{Keys, Log, Opening, RunId};
use sandbox_state::Store;

use crate::bundle_file::BundleFile;
use crate::queue::open_queue;
use crate::store::open_store;

/// What a command wants of its proxy.
pub struct Plan {
    pub live: Arc<Live>,
    /// The folder of keys, counters and, by default, receipts.
    pub state: PathBuf,
    pub commands: HostCommands,
    pub writes: Writes,
    /// What the agent was told to do, for the decision model.
    pub task: Option<String>,
}

/// What becomes of the writes that the policy admits.
pub enum Writes {
    /// They are sent, once they have their approval.
    Send,
    /// They are sent: this person has seen them all.
    ReviewedBy(String),
    /// They are answered, and not sent.
    DryRun,
    /// As in a dry run, and they are kept in this file.
    Defer(BundleFile),
}

/// A proxy's parts, all but its log.
pub struct Assembly {
    pub run: RunId,
    pub store: Arc<dyn Store>,
    plan: Plan,
    keys: Arc<Keys>,
    approver: Approver,
    dry_run: Option<Arc<DryRun>>,
}

/// A proxy with its log. End it with [`Proxy::finish`], [`Running::conclude`] and [`Log::close`].
pub struct Running {
    pub proxy: Proxy,
    pub log: Log,
    /// The log's first file.
    pub receipts: PathBuf,
    parts: Assembly,
}

/// The writes that a proxy did not send.
pub enum Unsent<'a> {
    /// So many still wait for approval.
    Waiting(usize),
    DryRun(DryRunSummary),
    Deferred(DryRunSummary, &'a Path),
}

impl Assembly {
    /// Opens the keys and the store, and checks a store that is shared. Call it outside any runtime.
    pub fn open(plan: Plan) -> anyhow::Result<Self> {
        let Plan { live, state, commands, writes, task } = &plan;
        let (settings, run) = (&live.starting().settings, RunId::generate()?);
        let (keys, store) = (Arc::new(Keys::open(state)?), open_store(settings, state, commands)?);
        if settings.state.is_some() {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(store.check())?;
        }
        let approver = match writes {
            Writes::ReviewedBy(person) => Approver::Reviewer(person.clone()),
            _ => {
                let queue = open_queue(settings, state, store.clone(), keys.clone())?;
                Approver::Inbox(Inbox::new(queue, settings, run, task.clone(), commands.clone()).into())
            }
        };
        let dry_run = match writes {
            Writes::Send | Writes::ReviewedBy(_) => None,
            Writes::DryRun => Some(DryRun::default()),
            Writes::Defer(_) => {
                let scratch = private::create_folder(state).and_then(|()| tempfile::tempfile_in(state));
                let scratch = scratch.with_context(|| format!("--defer cannot write {}", state.display()))?;
                Some(DryRun::deferring(run, scratch))
            }
        };
        Ok(Self { run, store, plan, keys, approver, dry_run: dry_run.map(Arc::new) })
    }

    /// Starts the log, by default in the state folder, and makes the proxy. That serves nothing yet.
    pub fn start(self, receipts: Option<PathBuf>, opening: Opening) -> anyhow::Result<Running> {
        let Plan { live, state, commands, .. } = &self.plan;
        let receipts = receipts.unwrap_or_else(|| sandbox_receipts::default_path(state, self.run));
        let log = Log::create(&receipts, self.run, &self.keys, opening)?;
        let proxy = Proxy::new(Config {
            live: live.clone(),
            log: log.clone(),
            store: self.store.clone(),
            approver: self.approver.clone(),
            dry_run: self.dry_run.clone(),
            commands: commands.clone(),
            spool_folder: state.clone(),
        });
        Ok(Running { proxy, log, receipts, parts: self })
    }
}

impl Running {
    /// Where writes ask.
    pub fn inbox(&self) -> Option<&Arc<Inbox>> {
        if let Approver::Inbox(inbox) = &self.parts.approver { Some(inbox) } else { None }
    }

    /// Has the log go on in a new file beside its first. See [`Log::roll_over`].
    pub fn roll_over(&self, opening: Opening) -> anyhow::Result<bool> {
        let run = RunId::generate()?;
        let path = self.receipts.with_file_name(format!("{run}.jsonl"));
        Ok(self.log.roll_over(&path, run, &self.parts.keys, opening)?)
    }

    /// Seals the bundle, if there is one. Call it once the proxy has finished.
    pub fn conclude(&self) -> anyhow::Result<Unsent<'_>> {
        Ok(match (&self.parts.dry_run, &self.parts.plan.writes) {
            (None, _) => Unsent::Waiting(self.inbox().map_or(0, |inbox| inbox.open_ids().len())),
            (Some(dry_run), Writes::Defer(file)) => {
                file.fill(dry_run, &self.parts.keys)?;
                Unsent::Deferred(dry_run.summary(), file.path())
            }
            (Some(dry_run), _) => Unsent::DryRun(dry_run.summary()),
        })
    }
}
