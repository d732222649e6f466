//! What a log, its signing thread and its open records share.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::state::State;
use crate::keys::sync_existing;
use crate::{Error, Result, RunId};

pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) wake: Condvar,
    /// A copy of the appender's answer, so that `Log::ready` needs no lock.
    pub(super) has_room: AtomicBool,
}

impl Shared {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let has_room = state.current.as_ref().is_some_and(|writer| writer.appender.has_room());
        self.has_room.store(has_room, Ordering::Relaxed);
        if mem::take(&mut state.asleep) {
            self.wake.notify_one();
        }
        result
    }

    pub(super) fn sign_until_closed(&self) {
        let mut state = self.state.lock();
        while state.current.is_some() {
            if state.is_settled() {
                state.asleep = true;
                self.wake.wait(&mut state);
            } else {
                self.wake.wait_for(&mut state, CHECKPOINT_DELAY);
                state.settle();
            }
        }
    }

    /// Signs all that `run` has recorded so far and puts it on the disk. Other records go on meanwhile.
    pub(super) fn sync(&self, run: RunId, failed_before: &mut bool) -> Result<()> {
        let (file, path, lines, paths) = self.change(|state| {
            let writer = state.writer(run)?;
            if *failed_before {
                // The kernel reports lost pages once, so a later success would prove nothing.
                return Err(Error::invalid(&writer.appender.path, "the disk lost data; start a new run"));
            }
            writer.settle()?;
            let appender = &writer.appender;
            Ok((
                Arc::clone(&appender.file),
                appender.path.clone(),
                writer.lines(),
                writer.unsynced_paths.clone(),
            ))
        })?;
        file.sync_data().inspect_err(|_| *failed_before = true).map_err(Error::file("sync", &path))?;
        sync_existing(&paths)?;

        let mut state = self.state.lock();
        let writer = state.writer(run)?;
        (writer.synced, writer.unsynced_paths) = (lines, Vec::new());
        Ok(())
    }
}

/// Half of the promised 100 ms, which leaves the other half to a busy scheduler.
const CHECKPOINT_DELAY: Duration = Duration::from_millis(50);
