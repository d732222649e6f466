//! A policy that follows its file.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::Mutex;

use crate::{Additions, Agent, Decision, HostRule, Operation, Policy, Problem, Repository};

/// The policy of a run or a gateway. Each look at the file is one `stat`.
pub struct Live {
    file: Option<(PathBuf, Additions)>,
    starting: Policy,
    /// Whether the agent could write the file, so that a change may only narrow what it started with.
    is_exposed: bool,
    state: Mutex<State>,
}

/// The policy of one agent just now.
pub enum Current {
    /// It is this.
    InForce(Arc<InForce>),
    /// The file has just changed, and may be half written. Ask again after this long.
    Settling(Duration),
    /// There is none, for this reason.
    Unreadable(Arc<str>),
}

/// What a call is judged by.
#[derive(Debug)]
pub struct InForce {
    /// The agent as the file has it now.
    pub current: Arc<Agent>,
    /// The agent as it was at the start, if that must admit each call too.
    pub starting: Option<Arc<Agent>>,
    /// How often the file has changed.
    pub version: u64,
}

struct State {
    stamp: Option<Stamp>,
    changed: Option<Instant>,
    looks: u64,
    version: u64,
    digest: String,
    agents: Result<HashMap<String, Arc<InForce>>, Arc<str>>,
}

/// What any save changes: the device, the inode, the length and the inode's time of change.
type Stamp = (u64, u64, u64, i64, i64);

impl Live {
    /// Reads a file, once it is still.
    pub fn open(path: &Path, additions: Additions) -> Result<Self, Problem> {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        // A pipe, as from `--policy <(…)`, can be read only once.
        if !path.is_file() {
            return Policy::read(&path, &additions).map(Self::fixed);
        }
        loop {
            let before = stamp(&path);
            let age = before.map_or(i64::MAX.into(), |(.., seconds, nanoseconds)| {
                jiff::Timestamp::now().as_nanosecond()
                    - (i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds))
            });
            if age.unsigned_abs() < STILL.as_nanos() {
                thread::sleep(STILL);
            }
            let policy = Policy::read(&path, &additions);
            if stamp(&path) == before {
                let mut live = Self { file: Some((path, additions)), ..Self::fixed(policy?) };
                live.state.get_mut().stamp = before;
                return Ok(live);
            }
        }
    }

    /// A policy that never changes.
    pub fn fixed(policy: Policy) -> Self {
        let agents = Ok(in_force(&policy, None, 0));
        let state =
            State { stamp: None, changed: None, looks: 0, version: 0, digest: policy.digest.clone(), agents };
        Self { file: None, starting: policy, is_exposed: false, state: Mutex::new(state) }
    }

    /// Says that the agent could write the file.
    pub fn mark_exposed(&mut self) {
        self.is_exposed = true;
    }

    /// The file, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|(path, _)| path.as_path())
    }

    /// The policy as it was at the start.
    pub fn starting(&self) -> &Policy {
        &self.starting
    }

    /// The policy of the agent called `name`.
    pub fn current(&self, name: &str) -> Current {
        self.current_since(name, None)
    }

    /// How often the file has been looked at.
    pub fn looks(&self) -> u64 {
        self.state.lock().looks
    }

    /// As [`Self::current`], for a call that had arrived when the count of looks was `arrival`.
    /// Any look since then will do, so calls that arrive together share one.
    pub fn current_since(&self, name: &str, arrival: Option<u64>) -> Current {
        let mut state = self.state.lock();
        let is_fresh = arrival.is_some_and(|looks| looks < state.looks) && state.changed.is_none();
        if let Some((path, additions)) = self.file.as_ref().filter(|_| !is_fresh) {
            state.looks += 1;
            let now = stamp(path);
            if now != state.stamp {
                (state.stamp, state.changed) = (now, Some(Instant::now()));
            }
            if let Some(changed) = state.changed {
                if let Some(left) = STILL.checked_sub(changed.elapsed()) {
                    return Current::Settling(left);
                }
                // Opening a pipe that was put in its place would block every call.
                let read = path.is_file().then(|| Policy::read(path, additions));
                if stamp(path) != now {
                    return Current::Settling(STILL);
                }
                self.adopt(&mut state, read, path);
            }
        }
        match state.agents.as_ref().map(|agents| agents.get(name)) {
            Ok(Some(agent)) => Current::InForce(agent.clone()),
            Ok(None) => Current::Unreadable(format!("the policy has no agent called {name:?}").into()),
            Err(problem) => Current::Unreadable(problem.clone()),
        }
    }

    /// Why the file cannot be used just now, if it cannot.
    pub fn problem(&self) -> Option<Arc<str>> {
        self.current("");
        self.state.lock().agents.as_ref().err().cloned()
    }

    /// The agents of the latest version that was read, if that was valid.
    pub fn agents(&self) -> Vec<Arc<Agent>> {
        let state = self.state.lock();
        state.agents.iter().flat_map(HashMap::values).map(|policy| policy.current.clone()).collect()
    }

    fn adopt(&self, state: &mut State, read: Option<Result<Policy, Problem>>, path: &Path) {
        state.changed = None;
        state.agents = match read {
            Some(Ok(policy)) if policy.digest == state.digest && state.agents.is_ok() => return,
            Some(Ok(policy)) => {
                state.version += 1;
                state.digest.clone_from(&policy.digest);
                Ok(in_force(&policy, self.is_exposed.then_some(&self.starting), state.version))
            }
            Some(Err(problem)) => Err(problem.to_string().into()),
            None => Err(format!("{} is missing", path.display()).into()),
        };
    }
}

impl InForce {
    /// One agent, with no earlier version.
    pub fn only(agent: Arc<Agent>) -> Self {
        Self { current: agent, starting: None, version: 0 }
    }

    /// Each version that must admit a call.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> + Clone {
        std::iter::once(&*self.current).chain(self.starting.as_deref())
    }

    /// Whether `repository` is within `repos` or `read_repos`, or there are neither.
    pub fn covers(&self, repository: &Repository) -> bool {
        self.agents().all(|agent| agent.covers(repository))
    }

    /// Whether the rules, apart from `repos`, admit `operation`. It grants nothing: only the judge does.
    pub fn admits(&self, operation: Operation, repository: Option<&Repository>) -> bool {
        let decide =
            |agent: &Agent| agent.rules.decide(&http::Method::GET, None, Some(operation), repository);
        self.agents().all(|agent| matches!(decide(agent), Decision::Admit(_)))
    }

    /// Whether `repos` or `read_repos` is set.
    pub fn is_bounded(&self) -> bool {
        self.agents().any(|agent| agent.readable.is_bounded())
    }

    /// The entry that admits a host. Of two, it is the one that vouches for less.
    pub fn host_rule(&self, name: &str, port: u16) -> Option<&HostRule> {
        self.agents()
            .map(|agent| agent.host_rule(name, port))
            .min_by_key(|rule| rule.map(|rule| rule.is_exact))?
    }

    /// The hourly cap.
    pub fn calls_per_hour(&self) -> u32 {
        self.agents().map(|agent| agent.calls_per_hour).min().unwrap_or_default()
    }
}

fn in_force(policy: &Policy, bound: Option<&Policy>, version: u64) -> HashMap<String, Arc<InForce>> {
    let entry = |(name, agent): (&String, &Arc<Agent>)| {
        let starting = match bound {
            Some(bound) => Some(bound.agents.get(name)?.clone()),
            None => None,
        };
        Some((name.clone(), Arc::new(InForce { current: agent.clone(), starting, version })))
    };
    policy.agents.iter().filter_map(entry).collect()
}

fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// A half-written file can be valid TOML without its `deny`.
const STILL: Duration = Duration::from_millis(50);
