//! Puts back the mounts that the host undoes, and makes those that the runner asks for.
//!
//! When a program on the host saves a file by renaming another over it, the kernel drops every mount on that
//! file. A network manager does so to `/etc/resolv.conf`, and an editor to a file that we hide or freeze.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, umount2};
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
use rustix::mount::MountAttrFlags;

use super::mounts::{Tree, open};
use super::openings::Openings;
use crate::covers::Request;
use crate::error::{During, Error, Result};
use crate::sys;

/// A mount over something of the host's.
pub struct Cover {
    target: PathBuf,
    /// What to show there, as a path inside. It may be the target itself.
    source: PathBuf,
    is_writable: bool,
    is_secret: bool,
    /// The host's file was opened while it had no cover.
    was_reached: bool,
}

/// Becomes readable when the table of mounts changes, or something happens beside a watched cover.
pub struct Upkeep {
    changes: Epoll,
    table: Option<File>,
    openings: Option<Openings>,
    covers: Vec<Cover>,
}

impl Cover {
    pub fn read_only(target: PathBuf, source: PathBuf) -> Self {
        Self { target, source, is_writable: false, is_secret: false, was_reached: false }
    }

    fn writable(target: OsString, source: OsString) -> Self {
        Self { is_writable: true, ..Self::read_only(target.into(), source.into()) }
    }

    /// `None` if the host has nothing there.
    fn is_in_place(&self) -> Option<bool> {
        let status = statx(open(&self.target).ok()?, "", AtFlags::EMPTY_PATH, StatxFlags::empty()).ok()?;
        Some(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    fn mount(&self) -> io::Result<()> {
        let attributes =
            if self.is_writable { MountAttrFlags::empty() } else { MountAttrFlags::MOUNT_ATTR_RDONLY };
        let tree = Tree::copy(&self.source, attributes)?;
        // Sources lie in a read-only folder, so that the command cannot take one away.
        if self.is_writable {
            sys::make_writable(&tree.0)?;
        }
        Ok(tree.attach(open(&self.target)?)?)
    }
}

impl Upkeep {
    pub fn new() -> Result<Self> {
        let changes = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).during(STEP)?;
        Ok(Self { changes, table: None, openings: None, covers: Vec::new() })
    }

    /// `secrets` are those of the targets that the command must never read.
    pub fn watch(&mut self, covers: Vec<Cover>, secrets: &[OsString]) -> Result<()> {
        let table = File::open("/proc/self/mountinfo").during(STEP)?;
        // The table is always readable, and says that it changed only to the first who asks. Edges are reliable.
        self.changes
            .add(&table, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))
            .during(STEP)?;
        self.table = Some(table);
        for mut cover in covers {
            cover.is_secret = secrets.iter().any(|secret| *secret == cover.target);
            if cover.is_secret {
                self.watch_openings(&cover.target)?;
            }
            self.covers.push(cover);
        }
        Ok(())
    }

    /// If a cover cannot be put back, or a secret may have been read without one, the sandbox ends.
    pub fn restore(&mut self) -> Result<()> {
        self.changes.wait(&mut [EpollEvent::empty(); 2], PollTimeout::ZERO).during(STEP)?;
        // A round that mounted something may have used up the news of another change.
        while self.restore_once()? {}
        Ok(())
    }

    fn restore_once(&mut self) -> Result<bool> {
        self.openings.iter_mut().for_each(Openings::catch_up);
        let (mut bare, mut has_mounted) = (Vec::new(), false);
        for (index, cover) in self.covers.iter().enumerate() {
            match cover.is_in_place() {
                // It was there all along, so whoever opened the host's file was the host.
                Some(true) => {
                    self.openings.iter_mut().for_each(|openings| _ = openings.take(&cover.target));
                    continue;
                }
                Some(false) => match cover.mount() {
                    // It was replaced once more, and that is another change.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    outcome => {
                        let target = cover.target.display();
                        outcome
                            .during(format_args!("cover {target} again, which was replaced on the host"))?;
                        has_mounted = true;
                    }
                },
                None => {}
            }
            bare.push(index);
        }
        let Some(openings) = &mut self.openings else { return Ok(false) };
        if has_mounted {
            openings.catch_up();
        }
        for index in bare {
            let cover = &mut self.covers[index];
            cover.was_reached |= openings.take(&cover.target);
            if cover.was_reached && cover.is_secret {
                let cause =
                    "it was saved on the host and opened before it was hidden again, so the run was ended";
                return Err(Error::new(format_args!("keep {} hidden", cover.target.display()), cause)
                    .with_fix("replace the credentials in that file, since the agent may have read them"));
            }
        }
        Ok(has_mounted)
    }

    /// Carries out a request of [`crate::Covers`].
    pub fn answer(&mut self, request: Request) -> Result<bool> {
        let mount = |cover: &Cover| cover.mount().during(format_args!("cover {}", cover.target.display()));
        match request {
            Request::Cover { source, target } => mount(&Cover::writable(target, source))?,
            Request::Mirror { source, target } => Tree::copy(source.as_ref(), MountAttrFlags::empty())
                .and_then(|tree| tree.attach(open(target.as_ref())?))
                .during(format_args!("cover {}", target.display()))?,
            Request::Keep { source, target } => {
                let cover = Cover::writable(target, source);
                self.watch_openings(&cover.target)?;
                if cover.is_in_place() == Some(false) {
                    mount(&cover)?;
                }
                self.covers.push(cover);
            }
            Request::Uncover(target) => {
                let target = Path::new(&target);
                self.covers.retain(|cover| cover.target != target);
                // By way of a link that the command planted, this would uncover something else.
                if let (Some(Ok(folder)), Some(name)) = (target.parent().map(open), target.file_name()) {
                    let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
                    // The host may have dropped it already.
                    let _ = umount2(&path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW);
                }
            }
            Request::End(error) => return Err(error),
            Request::WasReached(target) => {
                return Ok(self.covers.iter().any(|cover| cover.target == target && cover.was_reached));
            }
        }
        Ok(false)
    }

    fn watch_openings(&mut self, file: &Path) -> Result<()> {
        let mut watch = || -> io::Result<()> {
            let openings = match &mut self.openings {
                Some(openings) => openings,
                none => {
                    let openings = none.insert(Openings::new()?);
                    self.changes.add(&*openings, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
                    openings
                }
            };
            Ok(openings.watch(file)?)
        };
        watch().during(format_args!("watch {}", file.display())).map_err(|error| {
            error.with_fix("raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl")
        })
    }
}

impl AsFd for Upkeep {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.0.as_fd()
    }
}

const STEP: &str = "watch the sandbox's mounts";
