//! A policy that follows its file, under ceilings that follow theirs.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use parking_lot::Mutex;

use crate::{Additions, Agent, Ceiling, InForce, Policy, Problem};

/// The policy of a run or a gateway. Each look is one `stat` of each file.
pub struct Live {
    file: Option<(PathBuf, Additions)>,
    starting: Arc<Policy>,
    /// Whether the agent could write the file, so that a change may only narrow what it started with.
    is_exposed: bool,
    ceilings: Vec<CeilingFile>,
    /// The agent whose paths, variables and ports have been handed over, and cannot be taken back.
    confined: Option<Arc<Agent>>,
    state: Mutex<State>,
}

/// The policy of one agent just now.
pub enum Current {
    /// It is this.
    InForce(Arc<InForce>),
    /// A file has just changed, and may be half written. Ask again after this long.
    Settling(Duration),
    /// There is none, for this reason.
    Unreadable(Arc<str>),
}

struct CeilingFile {
    path: PathBuf,
    /// Only the system's may be absent, and only if it was at the start.
    starting: Option<Arc<Ceiling>>,
    /// A pipe can be read only once.
    is_followed: bool,
    is_exposed: bool,
}

struct State {
    /// One for each of [`Live::followed`].
    stamps: Vec<Stamp>,
    changed: Option<Instant>,
    looks: u64,
    version: u64,
    /// The latest version that was valid.
    policy: Arc<Policy>,
    ceilings: Ceilings,
    agents: Result<HashMap<String, Arc<InForce>>, Arc<str>>,
}

type Ceilings = Result<Vec<Arc<Ceiling>>, String>;

/// What any save changes: the device, the inode, the length and the inode's time of change.
type Stamp = Result<(u64, u64, u64, i64, i64), io::ErrorKind>;

impl Live {
    /// Reads a file, once it is still.
    pub fn open(path: &Path, additions: Additions) -> Result<Self, Problem> {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        // A pipe, as from `--policy <(…)`, can be read only once.
        if !path.is_file() {
            return Policy::read(&path, &additions).map(Self::fixed);
        }
        let (policy, stamp) = once_still(&path, || Policy::read(&path, &additions));
        let mut live = Self { file: Some((path, additions)), ..Self::fixed(policy?) };
        live.state.get_mut().stamps.push(stamp);
        Ok(live)
    }

    /// A policy that never changes.
    pub fn fixed(policy: Policy) -> Self {
        let starting = Arc::new(policy);
        let state = State {
            stamps: Vec::new(),
            changed: None,
            looks: 0,
            version: 0,
            policy: starting.clone(),
            ceilings: Ok(Vec::new()),
            agents: Ok(HashMap::new()),
        };
        let state = Mutex::new(state);
        let live =
            Self { file: None, starting, is_exposed: false, ceilings: Vec::new(), confined: None, state };
        live.rebuild(&mut live.state.lock());
        live
    }

    /// Puts the policy under the system's ceiling, and under these.
    pub fn under(mut self, named: &[PathBuf]) -> Result<Self, Problem> {
        for (path, is_named) in
            [(Path::new(Ceiling::SYSTEM), false)].into_iter().chain(named.iter().map(|it| (&**it, true)))
        {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
            let is_followed = !is_named || path.is_file();
            let read = || (is_named || !is_absent(&path)).then(|| read_ceiling(&path)).transpose();
            let (starting, stamp) =
                if is_followed { once_still(&path, read) } else { (read(), stamp(&path)) };
            self.state.get_mut().stamps.extend(is_followed.then_some(stamp));
            self.ceilings.push(CeilingFile { path, starting: starting?, is_followed, is_exposed: false });
        }
        let mut state = self.state.lock();
        state.ceilings = Ok(self.starting_ceilings().cloned().collect());
        self.rebuild(&mut state);
        drop(state);
        Ok(self)
    }

    /// Says that this agent is about to get its paths, variables and ports, or why it may not. From now on,
    /// a ceiling that excludes one of them refuses every call.
    pub fn confine(&mut self, name: &str) -> Result<(), String> {
        self.confined = self.starting.agents.get(name).cloned();
        self.excess(self.starting_ceilings()).map_or(Ok(()), Err)
    }

    /// Says that the agent could write the file.
    pub fn mark_exposed(&mut self) {
        self.is_exposed = true;
    }

    /// Says that the agent could write this ceiling, so that a change may only narrow it.
    pub fn mark_ceiling_exposed(&mut self, file: &Path) {
        self.ceilings.iter_mut().filter(|it| it.path == file).for_each(|it| it.is_exposed = true);
    }

    /// Adds a host to an agent's `read_hosts`, in the file.
    pub fn add_read_host(&self, agent: &str, host: &str) -> io::Result<()> {
        let file = self.path().ok_or_else(|| io::Error::other("it is not a file"))?;
        crate::file::edit::add_read_host(file, agent, host)
    }

    /// The file, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|(path, _)| path.as_path())
    }

    /// The policy as it was at the start.
    pub fn starting(&self) -> &Policy {
        &self.starting
    }

    /// The ceilings as they were last read.
    pub fn ceilings(&self) -> Vec<Arc<Ceiling>> {
        self.state.lock().ceilings.clone().unwrap_or_default()
    }

    /// The policy of the agent called `name`.
    pub fn current(&self, name: &str) -> Current {
        self.current_since(name, None)
    }

    /// As [`Self::current`], but if a file has just changed this blocks until it is still, a few times at most.
    pub fn settled(&self, name: &str) -> Result<Arc<InForce>, Arc<str>> {
        for _ in 0..4 {
            match self.current(name) {
                Current::InForce(policy) => return Ok(policy),
                Current::Unreadable(why) => return Err(why),
                Current::Settling(time) => thread::sleep(time),
            }
        }
        Err("the policy keeps changing".into())
    }

    /// Each version of the file that must give a key its role. It may block as [`Self::settled`] does.
    pub fn versions(&self) -> impl Iterator<Item = Arc<Policy>> + use<> {
        let _ = self.settled("");
        [self.state.lock().policy.clone()].into_iter().chain(self.is_exposed.then(|| self.starting.clone()))
    }

    /// How often the files have been looked at.
    pub fn looks(&self) -> u64 {
        self.state.lock().looks
    }

    /// As [`Self::current`], for a call that had arrived when the count of looks was `arrival`.
    /// Any look since then will do, so calls that arrive together share one.
    pub fn current_since(&self, name: &str, arrival: Option<u64>) -> Current {
        let mut state = self.state.lock();
        let is_fresh = arrival.is_some_and(|looks| looks < state.looks) && state.changed.is_none();
        if !is_fresh && let Some(left) = self.look(&mut state) {
            return Current::Settling(left);
        }
        match state.agents.as_ref().map(|agents| agents.get(name)) {
            Ok(Some(agent)) => Current::InForce(agent.clone()),
            Ok(None) => Current::Unreadable(format!("the policy has no agent called {name:?}").into()),
            Err(problem) => Current::Unreadable(problem.clone()),
        }
    }

    /// Why the file or a ceiling cannot be used just now, if one cannot.
    pub fn problem(&self) -> Option<Arc<str>> {
        self.current("");
        let state = self.state.lock();
        state.agents.as_ref().err().cloned().or_else(|| Some(state.ceilings.as_ref().err()?.as_str().into()))
    }

    /// The agents of the latest version that was read, if that was valid.
    pub fn agents(&self) -> Vec<Arc<Agent>> {
        let state = self.state.lock();
        state.agents.iter().flat_map(HashMap::values).map(|policy| policy.current.clone()).collect()
    }

    fn followed(&self) -> impl Iterator<Item = &Path> {
        self.path().into_iter().chain(self.ceilings.iter().filter(|it| it.is_followed).map(|it| &*it.path))
    }

    /// Takes in any change, or says how long the files have yet to be still.
    fn look(&self, state: &mut State) -> Option<Duration> {
        state.looks += 1;
        let has_changed = |state: &State| !self.followed().map(stamp).eq(state.stamps.iter().copied());
        if has_changed(state) {
            (state.stamps, state.changed) = (self.followed().map(stamp).collect(), Some(Instant::now()));
        }
        if let Some(left) = STILL.checked_sub(state.changed?.elapsed()) {
            return Some(left);
        }
        let (policy, ceilings) = (self.read_policy(), self.read_ceilings());
        if has_changed(state) {
            return Some(STILL);
        }
        state.changed = None;
        let digests =
            |all: &Ceilings| all.clone().map(|all| Vec::from_iter(all.iter().map(|it| it.digest.clone())));
        match policy {
            Ok(policy)
                if policy.digest == state.policy.digest
                    && digests(&ceilings) == digests(&state.ceilings)
                    && state.agents.is_ok() => {}
            Ok(policy) => {
                (state.policy, state.ceilings, state.version) = (policy, ceilings, state.version + 1);
                self.rebuild(state);
            }
            Err(problem) => state.agents = Err(problem.into()),
        }
        None
    }

    fn read_policy(&self) -> Result<Arc<Policy>, String> {
        let Some((path, additions)) = &self.file else { return Ok(self.starting.clone()) };
        require_file(path)?;
        Policy::read(path, additions).map(Arc::new).map_err(|problem| problem.to_string())
    }

    fn read_ceilings(&self) -> Ceilings {
        let mut all = Vec::new();
        for CeilingFile { path, starting, is_followed, is_exposed } in &self.ceilings {
            if *is_followed && (starting.is_some() || !is_absent(path)) {
                require_file(path)?;
                all.push(read_ceiling(path).map_err(|problem| problem.to_string())?);
            }
            all.extend(starting.clone().filter(|_| *is_exposed || !is_followed));
        }
        Ok(all)
    }

    fn rebuild(&self, state: &mut State) {
        let ceilings = state.ceilings.clone().and_then(|all| self.excess(all.iter()).map_or(Ok(all), Err));
        let entry = |(name, agent): (&String, &Arc<Agent>)| {
            let starting = if self.is_exposed { Some(self.starting.agents.get(name)?.clone()) } else { None };
            let ceilings = match &ceilings {
                Ok(all) => all.iter().map(|ceiling| ceiling.over(agent)).collect(),
                Err(why) => vec![Agent::closed(name, why)],
            };
            let policy = InForce { current: agent.clone(), starting, ceilings, version: state.version };
            Some((name.clone(), Arc::new(policy)))
        };
        state.agents = Ok(state.policy.agents.iter().filter_map(entry).collect());
    }

    fn starting_ceilings(&self) -> impl Iterator<Item = &Arc<Ceiling>> {
        self.ceilings.iter().filter_map(|it| it.starting.as_ref())
    }

    fn excess<'a>(&self, mut ceilings: impl Iterator<Item = &'a Arc<Ceiling>>) -> Option<String> {
        ceilings.find_map(|ceiling| ceiling.excess(self.confined.as_ref()?))
    }
}

fn read_ceiling(path: &Path) -> Result<Arc<Ceiling>, Problem> {
    Ceiling::open(path).map(Arc::new)
}

/// A dangling link or a folder that cannot be entered is a ceiling that went missing, not the absence of one.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Opening a pipe that was put in a file's place would block every call.
fn require_file(path: &Path) -> Result<(), String> {
    if path.is_file() { Ok(()) } else { Err(format!("{} is missing", path.display())) }
}

/// Reads a file when it has not changed for a while, nor meanwhile.
fn once_still<T>(path: &Path, read: impl Fn() -> T) -> (T, Stamp) {
    loop {
        let before = stamp(path);
        let age = before.map_or(i64::MAX.into(), |(.., seconds, nanoseconds)| {
            jiff::Timestamp::now().as_nanosecond()
                - (i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds))
        });
        if age.unsigned_abs() < STILL.as_nanos() {
            thread::sleep(STILL);
        }
        let contents = read();
        if stamp(path) == before {
            return (contents, before);
        }
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = fs::metadata(path).map_err(|error| error.kind())?;
    Ok((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// A half-written file can be valid TOML without its `deny`.
const STILL: Duration = Duration::from_millis(50);
