//! Waits for changes in folders.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::PipeReader;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Folders that are watched, until the other end of a pipe is closed.
pub struct Watch<'a> {
    events: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    /// False once the kernel had no room for a watch. From then on we look at everything, twice a second.
    is_whole: bool,
    stop: &'a PipeReader,
}

/// What happened.
#[derive(Default)]
pub struct News {
    pub events: Vec<Event>,
    /// Anything may have changed.
    pub is_unknown: bool,
}

pub struct Event {
    pub folder: PathBuf,
    pub name: OsString,
    pub is_new_folder: bool,
}

impl<'a> Watch<'a> {
    /// `None` if the run is over by then. Closing a watch takes the kernel longer than a short run lasts.
    pub fn after_a_moment(stop: &'a PipeReader) -> Option<Self> {
        let mut watch = Self { events: None, folders: HashMap::new(), is_whole: true, stop };
        watch.poll(Some(Duration::from_millis(40)))?;
        watch.events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        watch.is_whole = watch.events.is_some();
        Some(watch)
    }

    /// Says whether the folder was not watched before, so that something in it may have been missed.
    pub fn add(&mut self, folder: &Path) -> bool {
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MODIFY;
        let flags = changes | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB | WatchFlags::ONLYDIR;
        match self.events.as_ref().map(|events| inotify::add_watch(events, folder, flags)) {
            Some(Ok(id)) => return self.folders.insert(id, folder.to_owned()).is_none(),
            Some(Err(Errno::NOSPC | Errno::NOMEM)) => self.is_whole = false,
            _ => {}
        }
        false
    }

    /// Waits for events that `matter`, and then for `quiet` without any, so that a command is seen whole.
    /// With `patience`, it returns after that long in any case. `None` once the run is over.
    pub fn wait(
        &mut self,
        quiet: Duration,
        patience: Option<Duration>,
        matter: impl Fn(&Event) -> bool,
    ) -> Option<News> {
        let mut news = News { is_unknown: !self.is_whole, ..News::default() };
        let patience = patience.or(news.is_unknown.then_some(Duration::from_millis(500)));
        let (mut deadline, mut latest) = (patience.map(|patience| Instant::now() + patience), None);
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.poll(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())))?;
            if self.read(&mut news, &matter) {
                let latest = *latest.get_or_insert(Instant::now() + LONGEST_DELAY);
                deadline = Some(latest.min(Instant::now() + quiet));
            } else if deadline.is_none_or(|deadline| deadline > Instant::now() + PAUSE) {
                // A build can make thousands of events a second. Read in batches, they cost next to nothing.
                std::thread::sleep(PAUSE);
            }
        }
        Some(news)
    }

    /// Whether the run is over.
    pub fn is_stopped(&self) -> bool {
        self.poll(Some(Duration::ZERO)).is_none()
    }

    fn poll(&self, time: Option<Duration>) -> Option<()> {
        let sources = [self.stop.as_fd()].into_iter().chain(self.events.as_ref().map(AsFd::as_fd));
        let mut polled: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        let rounded = time.and_then(|time| PollTimeout::try_from(time + Duration::from_micros(999)).ok());
        let _ = poll(&mut polled, rounded.unwrap_or(PollTimeout::NONE));
        (polled[0].any() != Some(true)).then_some(())
    }

    fn read(&mut self, news: &mut News, matter: impl Fn(&Event) -> bool) -> bool {
        let Some(events) = &self.events else { return false };
        let mut buffer = [MaybeUninit::uninit(); 64 << 10];
        let (mut reader, mut has_news) = (inotify::Reader::new(events, &mut buffer), false);
        // A flood must not keep us from acting.
        let until = Instant::now() + LONGEST_DELAY;
        while let Some(raw) =
            (Instant::now() < until || !reader.is_buffer_empty()).then(|| reader.next().ok()).flatten()
        {
            let kind = raw.events();
            if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                (news.is_unknown, has_news) = (true, true);
            } else if kind.contains(ReadFlags::IGNORED) {
                self.folders.remove(&raw.wd());
            } else if let Some((folder, name)) = self.folders.get(&raw.wd()).zip(raw.file_name()) {
                let arrival = ReadFlags::CREATE | ReadFlags::MOVED_TO | ReadFlags::ATTRIB;
                let is_new_folder = kind.contains(ReadFlags::ISDIR) && kind.intersects(arrival);
                let event = Event {
                    folder: folder.clone(),
                    name: OsStr::from_bytes(name.to_bytes()).into(),
                    is_new_folder,
                };
                if matter(&event) {
                    news.events.push(event);
                    has_news = true;
                }
            }
        }
        has_news
    }
}

const LONGEST_DELAY: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_millis(5);
