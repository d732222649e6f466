//! The thread that reads logs as they change. It sleeps while none does.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use sandbox_receipts::{Follower, LogFile, Trust, find_logs};

use super::index::Shared;
use super::run::Run;

pub fn start(folders: Vec<PathBuf>, shared: Arc<Shared>) -> io::Result<()> {
    let inotify = Inotify::init()?;
    let mut watched = HashMap::new();
    for folder in folders {
        // A run that is killed writes nothing more, but its file is closed.
        let events = WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::MOVE | WatchMask::DELETE;
        let watch = inotify.watches().add(&folder, events | WatchMask::ONLYDIR);
        let failed = |cause| io::Error::other(format!("cannot watch {}: {cause}", folder.display()));
        watched.insert(watch.map_err(failed)?, folder);
    }
    let mut reader = Reader {
        inotify,
        watched,
        shared,
        live: HashMap::new(),
        changed: BTreeSet::new(),
        unread: Vec::new(),
    };
    thread::Builder::new().name("logs".into()).spawn(move || {
        let Err(cause) = reader.run();
        reader.shared.index.write().problem = Some(format!("{cause}. Mend that, and restart the console."));
        reader.shared.changes.send_replace(());
    })?;
    Ok(())
}

struct Reader {
    inotify: Inotify,
    watched: HashMap<WatchDescriptor, PathBuf>,
    shared: Arc<Shared>,
    live: HashMap<PathBuf, (Follower, Run)>,
    /// These go first, so that a long history does not hold up what is happening now.
    changed: BTreeSet<PathBuf>,
    /// The newest is last.
    unread: Vec<PathBuf>,
}

impl Reader {
    fn run(&mut self) -> anyhow::Result<Infallible> {
        self.list()?;
        loop {
            let (trust, began) = (self.shared.trust()?, Instant::now());
            for path in std::mem::take(&mut self.changed) {
                self.update(path, &trust);
            }
            while let Some(path) = self.unread.pop_if(|_| began.elapsed() < INTERVAL) {
                self.update(path, &trust);
            }
            self.shared.index.write().unread = self.unread.len();
            self.shared.changes.send_replace(());
            if self.unread.is_empty() {
                thread::sleep(INTERVAL);
            }
            self.take_events()?;
        }
    }

    fn list(&mut self) -> sandbox_receipts::Result<()> {
        self.unread = self.shared.index.read().runs.keys().cloned().collect();
        for folder in self.watched.values() {
            self.unread.extend(find_logs(folder)?);
        }
        self.unread.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        Ok(())
    }

    /// Waits for some, unless there is other work.
    fn take_events(&mut self) -> anyhow::Result<()> {
        let mut buffer = [0; 16 << 10];
        let events = match self.unread.is_empty() {
            true => self.inotify.read_events_blocking(&mut buffer),
            false => self.inotify.read_events(&mut buffer),
        };
        let events = match events {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                return Ok(());
            }
            events => events?,
        };
        for event in events {
            match (self.watched.get(&event.wd), event.name) {
                (Some(folder), Some(name)) => drop(self.changed.insert(folder.join(name))),
                (Some(folder), None) if event.mask.contains(EventMask::IGNORED) => {
                    anyhow::bail!("{} was removed", folder.display());
                }
                // The kernel has dropped events.
                _ => self.list()?,
            }
        }
        Ok(())
    }

    fn update(&mut self, path: PathBuf, trust: &Trust) {
        // An empty file is about to be locked by its run, which a look at the lock could thwart.
        let has_lines = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        let run =
            if has_lines && path.file_name().is_some_and(|name| name.to_string_lossy().contains(".jsonl")) {
                Some(self.read(&path, trust).unwrap_or_else(|cause| Run::unreadable(&path, &cause)))
            } else {
                self.live.remove(&path);
                None
            };
        let mut index = self.shared.index.write();
        let is_live = run.as_ref().map(|run| run.is_live);
        let earlier = match run {
            Some(run) => index.runs.insert(path, run),
            None => index.runs.remove(&path),
        };
        for is_live in is_live.into_iter().chain(earlier.map(|run| run.is_live)) {
            index.revisions[usize::from(!is_live)] += 1;
        }
    }

    fn read(&mut self, path: &Path, trust: &Trust) -> sandbox_receipts::Result<Run> {
        let followed = self.live.remove(path);
        let is_locked = File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
        if !is_locked {
            let (log, mut run) = (LogFile::open(path, trust)?, Run::new(path));
            for call in log.calls() {
                run.add(call?);
            }
            run.describe(log.verification(), false);
            return Ok(run);
        }
        let (mut follower, mut run) = match followed {
            Some(followed) => followed,
            None => (Follower::open(path)?, Run::new(path)),
        };
        follower.advance(trust, |_, call| {
            run.add(call);
            Ok::<_, sandbox_receipts::Error>(())
        })?;
        run.describe(follower.verification(), true);
        self.live.insert(path.to_owned(), (follower, run.clone()));
        Ok(run)
    }
}

/// A busy log is read, and its page redrawn, no more often than this.
const INTERVAL: Duration = Duration::from_millis(100);
