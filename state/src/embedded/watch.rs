//! Hears from the kernel when records change.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use futures_util::stream::{self, BoxStream};
use inotify::{Inotify, WatchMask};
use sandbox_common::private;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

pub fn changes(folders: impl Iterator<Item = PathBuf>) -> io::Result<BoxStream<'static, ()>> {
    let inotify = Inotify::init()?;
    for folder in folders {
        private::create_folder(&folder)?;
        inotify.watches().add(folder, WatchMask::MOVED_TO | WatchMask::DELETE)?;
    }
    // Which record it was does not matter, so the events are read as a pipe's bytes would be.
    let events = Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned()?)?;
    Ok(Box::pin(stream::unfold(events, |mut events| async move {
        events.read(&mut [0; 4096]).await.ok().map(|_| ((), events))
    })))
}
