//! Landlock, the second layer. It repeats what the mounts allow, and closes what mounts cannot: the host's Unix
//! sockets in shared folders, and reopening a standard stream with more rights than it came with.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};

use crate::error::{Error, Result};
use crate::{Access, Mount, MountKind, sys};

/// The rules for this file system, which must be the current one. `None` on a kernel without them.
pub fn create(mounts: &[Mount]) -> Result<Option<RulesetCreated>> {
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    let streams = [input.as_fd(), output.as_fd(), errors.as_fd()];
    if streams.iter().any(|stream| kind(stream) == Some(FileType::Directory)) {
        return Err(Error::new(
            "pass on the standard streams",
            "one is a folder, which would lead out of the sandbox",
        ));
    }
    // Version 1 forbids every rename from one folder to another.
    if sys::landlock_version() < 2 {
        return Ok(None);
    }
    rules(mounts, streams).map(Some).map_err(|cause| Error::new("make the Landlock rules", cause))
}

fn rules(mounts: &[Mount], streams: [BorrowedFd; 3]) -> Outcome<RulesetCreated> {
    let all = AccessFs::from_all(VERSION);
    let mut ruleset = Ruleset::default().handle_access(all)?.scope(Scope::from_all(VERSION))?.create()?;
    // The command's own sockets need no right, so only a socket that was shared by name gets this one.
    let write = all & !AccessFs::ResolveUnix;
    ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::from_read(VERSION)))?;
    for folder in ["/dev", "/proc"] {
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(folder)?, write))?;
    }
    for mount in mounts {
        if let MountKind::Scratch | MountKind::Bind(_, Access::Write | Access::Own) = mount.kind {
            let place = PathFd::new(&mount.target)?;
            let rights = if kind(&place) == Some(FileType::Socket) { all } else { write };
            ruleset = ruleset.add_rule(PathBeneath::new(place, rights))?;
        }
    }
    for stream in streams {
        // Programs reopen these as /dev/stdout and the like.
        if matches!(kind(stream), Some(FileType::RegularFile | FileType::CharacterDevice | FileType::Fifo)) {
            // A pipe or a file in memory takes no rule, and needs none.
            let _ = (&mut ruleset).add_rule(PathBeneath::new(stream, rights_of(stream)?));
        }
    }
    Ok(ruleset)
}

fn rights_of(stream: BorrowedFd) -> Outcome<BitFlags<AccessFs>> {
    let write = AccessFs::WriteFile | AccessFs::Truncate;
    Ok(match fcntl_getfl(stream)? & OFlags::RWMODE {
        OFlags::RDONLY => AccessFs::ReadFile.into(),
        OFlags::WRONLY => write,
        _ => write | AccessFs::ReadFile,
    })
}

fn kind(file: impl AsFd) -> Option<FileType> {
    fstat(file).ok().map(|status| FileType::from_raw_mode(status.st_mode))
}

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The newest version that these rules were written for. An older kernel applies what it knows of them.
const VERSION: ABI = ABI::V9;
