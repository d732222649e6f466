//! One agent, as the proxy knows it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sandbox_github::base::quota::WithinQuota;
use sandbox_github::{Api, Session};
use sandbox_net::budget::Budget;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{Current, InForce};

use crate::config::Shared;
use crate::limits::Limits;
use crate::lookup::Lookups;
use crate::recorder::{Recorder, let_others_catch_up};
use crate::send::{Sender, Sink};
use crate::trail::Tracker;

/// The parts that serve one agent.
pub(crate) struct Caller {
    pub shared: Arc<Shared>,
    pub name: String,
    /// What its calls have taught us.
    pub session: Arc<Session>,
    pub recorder: Arc<Recorder>,
    pub limits: Arc<Limits>,
    pub sender: Arc<Sender>,
    pub sink: Sink,
    pub tracker: Tracker,
    /// Under `apply`, the alerts that the person was shown with the present write.
    pub alerts_shown: Mutex<Vec<String>>,
    lookups: WithinQuota<Lookups>,
}

impl Caller {
    fn new(shared: Arc<Shared>, name: &str, (memory, tracker): (Budget, Tracker)) -> Self {
        let config = &shared.config;
        let session = Arc::new(Session::new(config.hosts()).spooling_in(config.spool_folder.clone()));
        let recorder = Arc::new(Recorder::of_agent(shared.clone(), name, session.clone()));
        let limits = Arc::new(Limits::new(config.store.clone(), name, memory));
        let (sender, sink) = Sender::new(&shared, name, session.clone());
        let lookups = WithinQuota::new(Lookups::new(sender.clone(), recorder.clone(), limits.clone()));
        Self {
            shared,
            name: name.to_owned(),
            session,
            recorder,
            limits,
            sender,
            sink,
            tracker,
            alerts_shown: Mutex::default(),
            lookups,
        }
    }

    /// The policy as the file has it now.
    pub async fn policy(&self) -> Result<Arc<InForce>, Refusal> {
        let live = &self.shared.config.live;
        let arrival = live.looks();
        let_others_catch_up().await;
        let found = loop {
            match live.current_since(&self.name, Some(arrival)) {
                Current::InForce(policy) => break Ok(policy),
                Current::Unreadable(why) => break Err(why),
                Current::Settling(time) => tokio::time::sleep(time).await,
            }
        };
        self.recorder.note_policy(found.as_deref().map_err(|why| &**why));
        found.map_err(|why| {
            let message = format!("Nothing is allowed until the operator mends the policy: {why}.");
            Refusal::new(Reason::PolicyUnreadable, message)
        })
    }

    /// GitHub's API, for look-ups.
    pub fn api(&self) -> Api<'_> {
        Api { hosts: self.session.hosts(), lookup: &self.lookups }
    }
}

/// The agents that have made a call.
pub(crate) struct Callers {
    shared: Arc<Shared>,
    known: Mutex<HashMap<String, Arc<Caller>>>,
}

impl Callers {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, known: Mutex::default() }
    }

    pub fn get(&self, agent: &str, parts: impl FnOnce(&Shared) -> (Budget, Tracker)) -> Arc<Caller> {
        let mut known = self.known.lock();
        if let Some(caller) = known.get(agent) {
            return caller.clone();
        }
        let caller = Arc::new(Caller::new(self.shared.clone(), agent, parts(&self.shared)));
        known.insert(agent.to_owned(), caller.clone());
        caller
    }

    pub fn all(&self) -> Vec<Arc<Caller>> {
        self.known.lock().values().cloned().collect()
    }
}
