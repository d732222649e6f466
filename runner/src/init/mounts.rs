//! Mounts as descriptors. No path here is followed through a symbolic link, which an agent could have planted.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mkdirat, mknodat, openat2};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};

use crate::sys;

/// A mount that is not attached yet.
pub struct Tree(pub OwnedFd);

impl Tree {
    /// A new file system.
    pub fn create(kind: &str, options: &[(&str, &str)], attributes: MountAttrFlags) -> Result<Self> {
        let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        options.iter().try_for_each(|(name, value)| fsconfig_set_string(&context, *name, *value))?;
        fsconfig_create(&context)?;
        fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes | MountAttrFlags::MOUNT_ATTR_NOSUID)
            .map(Self)
    }

    /// An empty folder in memory.
    pub fn memory(mode: &str) -> Result<Self> {
        Self::create("tmpfs", &[("mode", mode)], MountAttrFlags::MOUNT_ATTR_NODEV)
    }

    /// A copy of what is at `path`, with the mounts beneath it.
    pub fn copy(path: &Path, mut attributes: MountAttrFlags) -> Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_EMPTY_PATH;
        let tree = open_tree(open(path)?, "", flags)?;
        // A device is usable only if it was shared from where devices belong.
        attributes.set(MountAttrFlags::MOUNT_ATTR_NODEV, !path.starts_with("/dev"));
        sys::restrict_mount(&tree, attributes | MountAttrFlags::MOUNT_ATTR_NOSUID, true)
            .map_err(|error| Errno::from_raw_os_error(error as i32))?;
        Ok(Self(tree))
    }

    pub fn attach(&self, place: impl AsFd) -> Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        move_mount(&self.0, "", place, "", flags)
    }
}

/// Opens `path` as a place. If its last part is a link, the link itself is opened.
pub fn open(path: &Path) -> Result<OwnedFd> {
    openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

/// Opens `path`, after making it and the folders above it if need be.
pub fn open_or_make(path: &Path, is_folder: bool) -> Result<OwnedFd> {
    match open(path) {
        Err(Errno::NOENT) => {
            let (folder, name) = open_parent(path)?;
            let made = match is_folder {
                true => mkdirat(&folder, name, Mode::from_raw_mode(0o755)),
                false => mknodat(&folder, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0),
            };
            // Another sandbox with the same home may have been quicker.
            made.or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
            open(path)
        }
        outcome => outcome,
    }
}

/// The folder of `path`, made if need be, and the name in it.
pub fn open_parent(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((open_or_make(folder, true)?, name))
}

pub fn is_folder(place: impl AsFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(fstat(place)?.st_mode) == FileType::Directory)
}
