//! Suspensions in a store that many can write. Each holds until an approver has signed its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{EVERYONE, Error, Notary, Purpose, Role, Store, Table};

/// One record for all agents, so that a call reads it in the round trip that counts the call.
pub struct Ledger {
    pub notary: Arc<dyn Notary>,
    seen: Mutex<Seen>,
}

/// The latest record, and every suspension in it or in an earlier one. Deleting one lifts nothing here.
#[derive(Default)]
struct Seen {
    record: Option<Vec<u8>>,
    suspensions: BTreeMap<String, Suspension>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Suspension {
    since: Timestamp,
    lifted: Option<Resumption>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Resumption {
    at: Timestamp,
    signature: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    One { agents: BTreeMap<String, Suspension> },
}

impl Ledger {
    pub fn new(notary: Arc<dyn Notary>) -> Self {
        Self { notary, seen: Mutex::default() }
    }

    /// Whether this agent, or every agent, is suspended.
    pub async fn bars(&self, store: &dyn Store, agent: &str) -> Result<bool, Error> {
        self.take_in(store.get(Table::Ledger, KEY).await?)?;
        let found = {
            let seen = self.seen.lock();
            [agent, EVERYONE].map(|name| Some((name, seen.suspensions.get(name)?.clone())))
        };
        Ok(found.iter().flatten().any(|(name, suspension)| self.holds(name, suspension)))
    }

    /// The agents that are suspended by name.
    pub async fn suspended(&self, store: &dyn Store) -> Result<Vec<String>, Error> {
        let all = parse(store.get(Table::Ledger, KEY).await?.as_deref())?;
        Ok(all.into_iter().filter(|(name, it)| self.holds(name, it)).map(|(name, _)| name).collect())
    }

    pub async fn set(&self, store: &dyn Store, agent: &str, suspended: bool) -> Result<(), Error> {
        if !suspended {
            self.notary.require_approver()?;
        }
        loop {
            let old = store.get(Table::Ledger, KEY).await?;
            let (mut agents, now) = (parse(old.as_deref())?, Timestamp::now());
            // Each entry must be later than the last, whatever this host's clock says.
            let after_last =
                agents.get(agent).and_then(|it| it.since.checked_add(SignedDuration::from_nanos(1)).ok());
            let since = after_last.map_or(now, |time| time.max(now));
            let sign = || self.notary.sign(Purpose::Resumption, &statement(agent, since, now));
            let lifted = (!suspended).then(|| Resumption { at: now, signature: sign() });
            agents.insert(agent.to_owned(), Suspension { since, lifted });
            let new = serde_json::to_vec(&Stored::One { agents }).map_err(damaged)?;
            if store.swap(Table::Ledger, KEY, old.as_deref(), Some(&new)).await? {
                return Ok(());
            }
        }
    }

    fn take_in(&self, record: Option<Vec<u8>>) -> Result<(), Error> {
        let mut seen = self.seen.lock();
        if seen.record != record {
            for (agent, suspension) in parse(record.as_deref())? {
                // An earlier entry that was put back has a real signature too.
                if seen.suspensions.get(&agent).is_none_or(|known| known.since <= suspension.since) {
                    seen.suspensions.insert(agent, suspension);
                }
            }
            seen.record = record;
        }
        Ok(())
    }

    fn holds(&self, agent: &str, Suspension { since, lifted }: &Suspension) -> bool {
        let role = |it: &Resumption| {
            self.notary.verify(Purpose::Resumption, &statement(agent, *since, it.at), &it.signature, it.at)
        };
        lifted.as_ref().and_then(role) != Some(Role::Approver)
    }
}

fn statement(agent: &str, since: Timestamp, at: Timestamp) -> Vec<u8> {
    format!("{since}\n{at}\n{agent}").into_bytes()
}

fn parse(record: Option<&[u8]>) -> Result<BTreeMap<String, Suspension>, Error> {
    let Some(record) = record else { return Ok(BTreeMap::new()) };
    let Stored::One { agents } = serde_json::from_slice(record).map_err(damaged)?;
    Ok(agents)
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::Record { table: Table::Ledger, key: KEY.into(), cause }
}

const KEY: &str = "suspensions";
