//! One entry of an index.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Entry {
    /// Two times, the device, the inode, the mode, the owner, the group and the size, as git stores them.
    pub status: [u32; 10],
    pub id: Vec<u8>,
    /// Without the length of the path.
    pub flags: u16,
    pub more_flags: u16,
    pub path: Vec<u8>,
}

/// What `stat` said of the file is a cache, and no part of what is staged.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (self.mode(), self.stage(), self.more_flags, &self.id)
            == (other.mode(), other.stage(), other.more_flags, &other.id)
    }
}

impl Entry {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    pub fn mode(&self) -> u32 {
        self.status[6]
    }

    /// Not 0 for a side of a conflict.
    pub fn stage(&self) -> u16 {
        self.flags >> 12 & 3
    }

    pub fn is_gitlink(&self) -> bool {
        self.mode() == GITLINK
    }

    /// A sparse index has these, for folders outside the checkout.
    pub fn is_folder(&self) -> bool {
        self.mode() == 0o040000
    }

    /// `git add --intent-to-add` makes entries with no contents.
    pub fn is_announced(&self) -> bool {
        self.more_flags & INTENT_TO_ADD != 0
    }

    /// Whether git does not look at the file.
    pub fn is_skipped(&self) -> bool {
        self.more_flags & SKIP_WORKTREE != 0
    }

    /// Makes git take the file for unchanged, whatever it holds.
    pub fn mask(&mut self) {
        self.more_flags |= SKIP_WORKTREE;
        self.flags |= ASSUME_UNCHANGED;
    }

    pub fn unmask(&mut self) {
        self.more_flags &= !SKIP_WORKTREE;
        self.flags &= !ASSUME_UNCHANGED;
    }

    /// Makes git read the file before it believes it unchanged.
    pub fn forget_status(&mut self) {
        self.status = [0, 0, 0, 0, 0, 0, self.mode(), 0, 0, 0];
        self.flags &= !ASSUME_UNCHANGED;
    }

    /// Whether git itself could have made this entry. It checks paths as it adds them, not as it reads them.
    pub fn is_valid(&self) -> bool {
        let path =
            if self.is_folder() { self.path.strip_suffix(b"/").unwrap_or_default() } else { &self.path };
        let is_plain =
            |part: &[u8]| !matches!(part, b"" | b"." | b"..") && !part.eq_ignore_ascii_case(b".git");
        path.split(|&byte| byte == b'/').all(is_plain)
            && self.more_flags & !(SKIP_WORKTREE | INTENT_TO_ADD) == 0
            && (matches!(self.mode(), 0o100644 | 0o100755 | 0o120000 | GITLINK)
                || self.is_folder() && self.is_skipped())
    }
}

pub const GITLINK: u32 = 0o160000;
pub const HAS_MORE_FLAGS: u16 = 0x4000;
pub const LENGTH: u16 = 0x0fff;
const ASSUME_UNCHANGED: u16 = 0x8000;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;
