//! One agent's [`Window`] in a file that every run maps. The agent's name follows it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use memmap2::MmapRaw;
use sandbox_common::private::{self, Durability};

use super::clock::{Boot, Moment, Uptime};
use super::window::Window;
use crate::error::at;
use crate::{Admission, Error, Standing};

pub struct Counter {
    path: PathBuf,
    map: MmapRaw,
    inode: u64,
    boot: Boot,
    /// The last [`CHECK_INTERVAL`] of uptime in which `path` was seen to be the mapped file.
    checked: AtomicU64,
}

/// What to do if another thread or process has the counter's lock.
pub enum Lock {
    Try,
    Wait,
}

impl Counter {
    pub fn open(path: PathBuf, agent: &str) -> Result<Self, Error> {
        if !path.exists() {
            create(&path, agent).map_err(at(&path))?;
        }
        Self::open_existing(path)
    }

    pub fn open_existing(path: PathBuf) -> Result<Self, Error> {
        let file = File::options().read(true).write(true).open(&path).map_err(at(&path))?;
        let inode = file.metadata().map_err(at(&path))?.ino();
        let map = MmapRaw::map_raw(&file).map_err(at(&path))?;
        if map.len() < size_of::<Window>() {
            return Err(Error::Counter(path));
        }
        Ok(Self { path, map, inode, boot: Boot::current()?, checked: AtomicU64::new(0) })
    }

    /// Whether the file has been neither deleted, replaced nor cut short.
    pub fn is_in_place(&self, now: Uptime) -> bool {
        let interval = now.0.as_millis() as u64 / CHECK_INTERVAL.as_millis() as u64;
        if self.checked.load(Relaxed) == interval {
            return true;
        }
        let same = |file: fs::Metadata| file.ino() == self.inode && file.len() == self.map.len() as u64;
        let in_place = fs::metadata(&self.path).is_ok_and(same);
        if in_place {
            self.checked.store(interval, Relaxed);
        }
        in_place
    }

    /// Gives nothing if it needs the lock, may not wait for it, and somebody has it.
    pub fn admit(&self, cap: Option<u32>, now: Uptime, lock: Lock) -> Result<Option<Admission>, Error> {
        let window = self.window()?;
        if window.suspended.load(SeqCst) != 0 {
            return Ok(Some(Admission::Suspended));
        }
        let Some(cap) = cap else { return Ok(Some(Admission::Admitted)) };
        if window.is_at(self.boot.stamp(now)) && window.take(cap) {
            return Ok(Some(Admission::Admitted));
        }
        let Some(_lock) = self.bring_up_to_date(window, lock)? else { return Ok(None) };
        if window.take(cap) {
            return Ok(Some(Admission::Admitted));
        }
        let wait = SignedDuration::from_secs(window.seconds_until_room(cap).cast_signed());
        Ok(Some(Admission::Full { room_at: Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX) }))
    }

    pub fn set_suspended(&self, suspended: bool) -> Result<(), Error> {
        self.window()?.suspended.store(suspended.into(), SeqCst);
        self.map.flush().map_err(at(&self.path))
    }

    pub fn standing(&self) -> Result<Standing, Error> {
        let window = self.window()?;
        let _lock = self.bring_up_to_date(window, Lock::Wait)?;
        let contents = fs::read(&self.path).map_err(at(&self.path))?;
        Ok(Standing {
            agent: String::from_utf8_lossy(contents.get(size_of::<Window>()..).unwrap_or_default())
                .into_owned(),
            suspended: window.suspended.load(SeqCst) != 0,
            calls_in_last_hour: window.calls(),
        })
    }

    /// Returns the lock. Each caller opens the file anew, so it keeps out threads as well as
    /// processes, and the kernel releases it if its holder is killed.
    fn bring_up_to_date(&self, window: &Window, lock: Lock) -> Result<Option<File>, Error> {
        let file = File::open(&self.path).map_err(at(&self.path))?;
        match lock {
            Lock::Try if file.try_lock().is_err() => return Ok(None),
            Lock::Try => {}
            Lock::Wait => file.lock().map_err(at(&self.path))?,
        }
        window.move_to(Moment::now(self.boot)?);
        Ok(Some(file))
    }

    #[allow(unsafe_code)]
    fn window(&self) -> Result<&Window, Error> {
        // SAFETY: the map is page-aligned, holds at least a `Window` and lives as long as `self`.
        // A `Window` is made of atomic words, so any bytes are valid and others may change them.
        let window = unsafe { &*self.map.as_ptr().cast::<Window>() };
        if window.is_sound() { Ok(window) } else { Err(Error::Counter(self.path.clone())) }
    }
}

/// Every byte is written out: storing into a hole on a full disk would be a fatal signal.
fn create(path: &Path, agent: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    private::create_folder(folder)?;
    let contents = [&Window::blank(), agent.as_bytes()].concat();
    match private::stage(folder, &contents, Durability::Now)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => File::open(folder)?.sync_all(),
    }
}

/// How often a busy counter looks at its path. This keeps system calls off nearly every call.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(1);
