//! What to run, and what it may see.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A command and the world around it.
///
/// The runner itself supplies [`PRIVATE_FOLDERS`] and `/etc/{hosts,resolv.conf,nsswitch.conf}`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spec {
    /// The program and its arguments. The program is looked up inside, on the `PATH` of `environment`.
    pub command: Vec<OsString>,
    /// The command's whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The working directory, inside.
    #[serde(with = "path_bytes")]
    pub directory: PathBuf,
    /// In any order: a folder is mounted before what lies in it, and of two with one target the later wins.
    pub mounts: Vec<Mount>,
    /// Files of the host that a mount hides. If one is opened while the host replaces it, the sandbox ends.
    pub secrets: Vec<OsString>,
    /// Whether removals and renames wait for [`crate::Removals`].
    pub reports_removals: bool,
    /// Ports of localhost inside that get a listener of their own.
    pub host_ports: Vec<u16>,
    /// The ports to listen on if the kernel has no enforcer.
    pub direct_ports: Vec<u16>,
}

/// One part of the file system inside.
///
/// A missing target is created, on the host too if it lies in a writable bind. The command can rename neither
/// a target nor a folder that leads to one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    /// An absolute path that leads through no symbolic link.
    #[serde(with = "path_bytes")]
    pub target: PathBuf,
    pub kind: MountKind,
}

/// What a [`Mount`] puts at its target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MountKind {
    /// A file or folder of the host, named by a path with no symbolic link in it.
    Bind(#[serde(with = "path_bytes")] PathBuf, Access),
    /// A file with these contents.
    File(#[serde(with = "serde_bytes")] Vec<u8>),
    /// No mount, but a file that is written here and that the command may change. Only for a folder of its own.
    Copy(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A symbolic link to this place.
    Link(#[serde(with = "path_bytes")] PathBuf),
    /// An empty, writable folder in memory.
    Scratch,
    /// An empty, read-only folder, but for the mounts in it.
    Empty,
    /// Nothing: what is there stays, and can be neither renamed nor removed.
    Pin,
}

/// What the command may do in a bind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// Write, in a folder that only sandboxes use. Whatever is in the way of a mount there is moved aside.
    Own,
}

impl Mount {
    /// `kind` at `target`.
    pub fn new(target: impl Into<PathBuf>, kind: MountKind) -> Self {
        Self { target: target.into(), kind }
    }

    /// A host path at the same place inside.
    pub fn shared(path: impl AsRef<Path>, access: Access) -> Self {
        Self::new(path.as_ref(), MountKind::Bind(path.as_ref().into(), access))
    }

    /// A file with these contents.
    pub fn file(target: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        Self::new(target, MountKind::File(contents.into()))
    }
}

/// What steers the command's connections to the listeners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enforcer {
    /// An sk_lookup program. Loading it takes root.
    Ebpf,
    /// An nftables tproxy rule.
    Netfilter,
    /// Nothing: there is a listener on each of [`Spec::direct_ports`], and other ports are closed.
    Direct,
}

impl Enforcer {
    /// The name in receipts and messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ebpf => "ebpf",
            Self::Netfilter => "netfilter",
            Self::Direct => "direct",
        }
    }
}

impl fmt::Display for Enforcer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// The folders of which every sandbox has its own.
pub const PRIVATE_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/run", "/dev", "/dev/shm", "/proc"];

/// serde's own form of a path fails on names that are not UTF-8.
pub mod path_bytes {
    use super::{Deserialize, OsString, Path, PathBuf, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
