//! The store that a policy names, with the keys that sign in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use sandbox_host::{HostCommands, read_secret};
use sandbox_policies::Live;
use sandbox_receipts::bodies::Bodies;
use sandbox_receipts::{Act, Keys, Log, Opening, RunId, default_path};
use sandbox_state::{Approvals, Embedded, Notary, Role, Store, Valkey, ending};
use secrecy::ExposeSecret;

use crate::notary::{HostNotary, check_keys};

/// A store, as this host may use it.
#[derive(Clone)]
pub struct Access {
    pub store: Arc<dyn Store>,
    pub live: Arc<Live>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) bodies: Bodies,
    notary: Arc<dyn Notary>,
    state: PathBuf,
    /// Who acts through this process, if that is not its user.
    by: Option<String>,
}

impl Access {
    /// It needs no runtime, and connects to nothing until the store is used.
    pub fn open(live: Arc<Live>, state: &Path, commands: &HostCommands) -> anyhow::Result<Self> {
        let settings = &live.starting().settings;
        let (bodies, keys) = (check_keys(settings)?, Arc::new(Keys::open(state)?));
        let notary = Arc::new(HostNotary::new(live.clone(), keys.clone(), state));
        let store: Arc<dyn Store> = match &settings.state {
            None => Arc::new(Embedded::open(state)),
            Some(shared) => {
                let password =
                    shared.password.as_ref().map(|source| read_secret(source, commands)).transpose();
                let password = password.context("cannot read the password of [state]")?;
                let password = password.as_ref().map(ExposeSecret::expose_secret);
                Arc::new(Valkey::open(&shared.url, password, notary.clone())?)
            }
        };
        Ok(Self { store, live, keys, bodies, notary, state: state.to_owned(), by: None })
    }

    /// The same store, whose logs name `person` as the one who acted.
    pub fn on_behalf_of(&self, person: &str) -> Self {
        Self { by: Some(person.to_owned()), ..self.clone() }
    }

    /// The queue of approvals.
    pub fn queue(&self) -> Approvals {
        Approvals::new(self.store.clone(), self.notary.clone())
    }

    /// Whether this host may answer and administer.
    pub fn is_approver(&self) -> bool {
        self.notary.role() == Role::Approver
    }

    /// Which store it is, for people.
    pub fn name(&self) -> String {
        let Some(shared) = &self.live.starting().settings.state else {
            return format!("this host's store, {}", self.state.display());
        };
        // What stands before the host may be a password.
        let address =
            shared.url.rsplit_once('@').or(shared.url.split_once("://")).map_or("", |(_, rest)| rest);
        format!("the Valkey store at {}", address.split('?').next().unwrap_or_default())
    }

    /// Suspends an agent or [`sandbox_state::EVERYONE`], and may have its runs end their processes.
    pub async fn suspend(&self, agent: &str, kills: bool) -> anyhow::Result<()> {
        // No fault of the log may keep an agent from being stopped, so this act comes before its receipt.
        self.store.set_suspended(agent, true).await?;
        if kills {
            ending::order(&*self.store, agent, true).await?;
        }
        let recorded = self.recorded(if kills { "kill" } else { "suspend" }, agent, None, async { Ok(()) });
        recorded.await.context("the suspension holds, but it has no receipt")
    }

    /// Lifts a suspension.
    pub async fn resume(&self, agent: &str) -> anyhow::Result<()> {
        let resume = async {
            self.store.set_suspended(agent, false).await?;
            ending::order(&*self.store, agent, false).await
        };
        self.recorded("resume", agent, None, resume).await
    }

    /// Does `work`. In a shared store, a log that names the act is on the disk first.
    pub async fn recorded<T>(
        &self,
        verb: &str,
        agent: &str,
        credential: Option<String>,
        work: impl Future<Output = Result<T, sandbox_state::Error>>,
    ) -> anyhow::Result<T> {
        if self.store.notary().is_none() {
            return Ok(work.await?);
        }
        let opening = Opening {
            command: ["sandbox", "agents", verb, agent].map(str::to_owned).into(),
            agent: Some(agent.to_owned()),
            act: Some(Act {
                verb: verb.to_owned(),
                agent: agent.to_owned(),
                credential,
                by: self.by.clone(),
            }),
            ..Opening::default()
        };
        let run = RunId::generate();
        let log = Log::create(&default_path(&self.state, run), run, &self.keys.current()?, opening)?;
        log.sync()?;
        let result = work.await;
        log.close(Some(result.is_err().into()))?;
        Ok(result?)
    }
}
