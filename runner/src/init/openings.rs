//! Notes when the host's files behind our covers are opened.
//!
//! While a cover is in place, only the host can open one. inotify does not say who did, so an opening counts
//! against the command whenever the cover may have been off.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

pub struct Openings {
    events: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    /// Files made since the watch began, any of which may be renamed into a watched file's place.
    drafts: HashMap<PathBuf, Draft>,
    moving: Option<(u32, Draft)>,
    watched: HashMap<PathBuf, Watched>,
    /// Counts events, to order them.
    clock: u64,
}

#[derive(Clone, Copy, Default)]
struct Draft {
    /// The first opening is its maker's.
    is_open: bool,
    was_read: bool,
    written: u64,
}

#[derive(Default)]
struct Watched {
    opened: Option<u64>,
    is_new: bool,
}

impl Openings {
    pub fn new() -> rustix::io::Result<Self> {
        Ok(Self {
            events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            folders: HashMap::new(),
            drafts: HashMap::new(),
            moving: None,
            watched: HashMap::new(),
            clock: 0,
        })
    }

    pub fn watch(&mut self, file: &Path) -> rustix::io::Result<()> {
        let folder = file.parent().unwrap_or(file);
        let events = WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::OPEN | WatchFlags::CLOSE_WRITE;
        self.folders
            .insert(inotify::add_watch(&self.events, folder, events | WatchFlags::ACCESS)?, folder.into());
        self.watched.insert(file.into(), Watched::default());
        Ok(())
    }

    /// Whether the file was opened since this was last asked, other than to save it.
    pub fn take(&mut self, file: &Path) -> bool {
        self.watched.get_mut(file).and_then(|watched| watched.opened.take()).is_some()
    }

    /// Reads what the kernel has queued.
    pub fn catch_up(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        let mut events = Vec::new();
        while events.len() < MOST_EVENTS || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { break };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            let path = self.folders.get(&event.wd()).zip(name).map(|(folder, name)| folder.join(name));
            events.push((event.events(), event.cookie(), path.unwrap_or_default()));
        }
        events.into_iter().for_each(|(kind, cookie, path)| self.note(kind, cookie, path));
    }

    fn note(&mut self, kind: ReadFlags, cookie: u32, path: PathBuf) {
        self.clock += 1;
        if kind.contains(ReadFlags::QUEUE_OVERFLOW) || self.drafts.len() > MOST_EVENTS {
            self.drafts.clear();
            self.watched.values_mut().for_each(|watched| watched.opened = Some(u64::MAX));
        }
        if let Some(watched) = self.watched.get_mut(&path) {
            match kind {
                ReadFlags::CREATE => watched.is_new = true,
                ReadFlags::OPEN if watched.is_new => watched.is_new = false,
                ReadFlags::OPEN | ReadFlags::ACCESS => watched.opened = watched.opened.max(Some(self.clock)),
                ReadFlags::MOVED_TO => match self.moving.filter(|(moving, _)| *moving == cookie) {
                    Some((_, draft)) if draft.was_read => watched.opened = Some(self.clock),
                    // Until the new version was written, the cover was still there.
                    Some((_, draft)) => watched.opened = watched.opened.filter(|&when| when > draft.written),
                    None => {}
                },
                _ => {}
            }
        } else if kind == ReadFlags::CREATE {
            self.drafts.insert(path, Draft::default());
        } else if kind == ReadFlags::MOVED_FROM {
            self.moving = self.drafts.remove(&path).map(|draft| (cookie, draft));
        } else if let Some(draft) = self.drafts.get_mut(&path) {
            draft.was_read |= kind == ReadFlags::ACCESS || kind == ReadFlags::OPEN && draft.is_open;
            draft.is_open |= kind == ReadFlags::OPEN;
            // Only the first closing counts: a later one could be the command's, to excuse what it read.
            if kind == ReadFlags::CLOSE_WRITE && draft.written == 0 {
                draft.written = self.clock;
            }
        }
    }
}

impl AsFd for Openings {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

/// Read at one time, so that a command which floods us cannot keep a cover off.
const MOST_EVENTS: usize = 32 << 10;
