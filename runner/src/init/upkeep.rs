//! Puts back the mounts that the host undoes.
//!
//! When a program on the host saves a file by renaming another over it, the kernel drops every mount on that
//! file. A network manager does so to `/etc/resolv.conf`, and an editor to a file that we hide or freeze.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
use rustix::mount::MountAttrFlags;

use super::mounts::{Tree, open};
use crate::error::{During, Result};

/// A read-only mount over something of the host's.
pub struct Cover {
    pub target: PathBuf,
    /// What to show there, as a path inside. It may be the target itself.
    pub source: PathBuf,
}

/// Becomes readable when the table of mounts changes.
pub struct Upkeep {
    changes: Epoll,
    table: Option<File>,
    covers: Vec<Cover>,
}

impl Upkeep {
    pub fn new() -> Result<Self> {
        Ok(Self {
            changes: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).during(STEP)?,
            table: None,
            covers: Vec::new(),
        })
    }

    pub fn watch(&mut self, covers: Vec<Cover>) -> Result<()> {
        let table = File::open("/proc/self/mountinfo").during(STEP)?;
        // The table is always readable, and says that it changed only to the first who asks. Edges are reliable.
        self.changes
            .add(&table, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))
            .during(STEP)?;
        (self.table, self.covers) = (Some(table), covers);
        Ok(())
    }

    /// If a cover cannot be put back, the sandbox ends.
    pub fn restore(&self) -> Result<()> {
        self.changes.wait(&mut [EpollEvent::empty()], PollTimeout::ZERO).during(STEP)?;
        for Cover { target, source } in &self.covers {
            let Ok(place) = open(target) else { continue };
            let step = format_args!("cover {} again, which was replaced on the host", target.display());
            let status = statx(&place, "", AtFlags::EMPTY_PATH, StatxFlags::empty()).during(step)?;
            if !status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
                let tree = Tree::copy(source, MountAttrFlags::MOUNT_ATTR_RDONLY);
                match tree.and_then(|tree| tree.attach(&place)) {
                    // It was replaced once more, and that is another change.
                    Err(rustix::io::Errno::NOENT) => {}
                    outcome => outcome.during(step)?,
                }
            }
        }
        Ok(())
    }
}

impl AsFd for Upkeep {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.0.as_fd()
    }
}

const STEP: &str = "watch the sandbox's mounts";
