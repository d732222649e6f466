//! What the user is told about the workspace.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandbox_common::text::{grouped, remark};

/// Lines that wait until the agent's screen is gone, and the failures among them. Clones share one list.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<Group>>>);

/// The lines of one kind.
struct Group {
    kind: &'static str,
    first: Vec<String>,
    more: u64,
}

impl Notices {
    /// Of each kind, only the first few are shown.
    pub fn add(&self, kind: &'static str, text: impl Into<String>) {
        let (mut groups, text) = (self.0.lock(), text.into());
        match groups.iter_mut().find(|group| group.kind == kind) {
            None => groups.push(Group { kind, first: vec![text], more: 0 }),
            Some(group) if group.first.contains(&text) => {}
            Some(group) if group.first.len() < MOST_LINES => group.first.push(text),
            Some(group) => group.more += 1,
        }
    }

    pub fn fail(&self, error: anyhow::Error) {
        self.add(FAILURE, format!("{error:#}"));
    }

    /// Notes a failure that no further try could mend.
    pub fn lose(&self, text: String) {
        self.add(LOSS, text);
    }

    pub fn has_loss(&self) -> bool {
        self.0.lock().iter().any(|group| group.kind == LOSS)
    }

    /// Takes over the lines of `other`.
    pub fn take(&self, other: &Self) {
        let groups = std::mem::take(&mut *other.0.lock());
        self.0.lock().extend(groups);
    }

    /// The value, unless there is a failure to note.
    pub fn check<T>(&self, outcome: anyhow::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(error)).ok()
    }

    pub fn has_failure(&self) -> bool {
        self.0.lock().iter().any(|group| group.kind == FAILURE)
    }

    /// Writes the lines to stderr, failures last.
    pub fn print(&self) {
        let mut groups = self.0.lock();
        groups.sort_by_key(|group| group.kind == FAILURE);
        for Group { first, more, .. } in groups.iter() {
            first.iter().for_each(remark);
            if *more > 0 {
                remark(format_args!("  and {} more like that", grouped(*more)));
            }
        }
    }
}

/// Does `work`, and says what it is doing if that takes more than a second.
pub fn with_progress<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    let (started, (done, is_done)) = (Instant::now(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut pause = Duration::from_secs(1);
            while is_done.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                remark(format_args!("{doing} ({} s)", started.elapsed().as_secs()));
                pause = Duration::from_secs(5);
            }
        });
        let outcome = work();
        drop(done);
        outcome
    })
}

const FAILURE: &str = "failure";
const LOSS: &str = "loss";
const MOST_LINES: usize = 5;
