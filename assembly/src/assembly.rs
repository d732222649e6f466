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
use sandbox_receipts::{Log, Opening, RunId};

use crate::bundle_file::BundleFile;
use crate::store::Access;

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
    /// They are sent: this person has seen them all. On a host that may only ask, that approves nothing.
    ReviewedBy(String),
    /// They are answered, and not sent.
    DryRun,
    /// As in a dry run, and they are kept in this file.
    Defer(BundleFile),
}

/// A proxy's parts, all but its log.
pub struct Assembly {
    pub run: RunId,
    pub access: Access,
    plan: Plan,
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
        let (settings, run) = (&live.starting().settings, RunId::generate());
        let access = Access::open(live.clone(), state, commands)?;
        if settings.state.is_some() {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(access.store.check())?;
        }
        let reviewer = match writes {
            Writes::ReviewedBy(person) if access.is_approver() => Some(person.clone()),
            _ => None,
        };
        let inbox = Inbox::new(access.queue(), settings, run, task.clone(), commands.clone());
        let inbox = inbox.editing(access.live.clone()).into();
        let approver = Approver { inbox, reviewer };
        let dry_run = match writes {
            Writes::Send | Writes::ReviewedBy(_) => None,
            Writes::DryRun => Some(DryRun::default()),
            Writes::Defer(_) => {
                let scratch = private::create_folder(state).and_then(|()| tempfile::tempfile_in(state));
                let scratch = scratch.with_context(|| format!("--defer cannot write {}", state.display()))?;
                Some(DryRun::deferring(run, scratch))
            }
        };
        Ok(Self { run, access, plan, approver, dry_run: dry_run.map(Arc::new) })
    }

    /// Starts the log, by default in the state folder, and makes the proxy. That serves nothing yet.
    pub fn start(self, receipts: Option<PathBuf>, opening: Opening) -> anyhow::Result<Running> {
        let Plan { live, state, commands, .. } = &self.plan;
        let receipts = receipts.unwrap_or_else(|| sandbox_receipts::default_path(state, self.run));
        // A gateway's operator is not whom its agents work for.
        if let (Approver { inbox, .. }, Some(_)) = (&self.approver, &opening.agent) {
            let actors = ["GITHUB_ACTOR", "GITHUB_TRIGGERING_ACTOR"].map(|name| std::env::var(name).ok());
            let mut names: Vec<_> =
                actors.into_iter().flatten().chain([sandbox_receipts::person()]).collect();
            names.dedup();
            inbox.attribute_to(names);
        }
        let log = Log::create(&receipts, self.run, &self.access.keys, self.complete(opening))?;
        let proxy = Proxy::new(Config {
            live: live.clone(),
            log: log.clone(),
            store: self.access.store.clone(),
            approver: self.approver.clone(),
            dry_run: self.dry_run.clone(),
            commands: commands.clone(),
            spool_folder: state.clone(),
        });
        Ok(Running { proxy, log, receipts, parts: self })
    }

    /// Adds what every log of a proxy says.
    fn complete(&self, opening: Opening) -> Opening {
        let ceilings = self.plan.live.ceilings().iter().map(|ceiling| ceiling.to_json()).collect();
        Opening { ceilings, bodies: self.access.bodies.clone(), ..opening }
    }
}

impl Running {
    /// The store.
    pub fn access(&self) -> &Access {
        &self.parts.access
    }

    /// Where writes ask, unless they have been reviewed.
    pub fn inbox(&self) -> Option<&Arc<Inbox>> {
        let Approver { inbox, reviewer } = &self.parts.approver;
        reviewer.is_none().then_some(inbox)
    }

    /// Has the log go on in a new file beside its first. See [`Log::roll_over`].
    pub fn roll_over(&self, opening: Opening) -> anyhow::Result<bool> {
        let run = RunId::generate();
        let path = self.receipts.with_file_name(format!("{run}.jsonl"));
        Ok(self.log.roll_over(&path, run, &self.parts.access.keys, self.parts.complete(opening))?)
    }

    /// Seals the bundle, if there is one. Call it once the proxy has finished.
    pub fn conclude(&self) -> anyhow::Result<Unsent<'_>> {
        Ok(match (&self.parts.dry_run, &self.parts.plan.writes) {
            (None, _) => Unsent::Waiting(self.inbox().map_or(0, |inbox| inbox.open_ids().len())),
            (Some(dry_run), Writes::Defer(file)) => {
                file.fill(dry_run, &self.parts.access.keys)?;
                Unsent::Deferred(dry_run.summary(), file.path())
            }
            (Some(dry_run), _) => Unsent::DryRun(dry_run.summary()),
        })
    }
}
