//! What to run, and what it may see.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A command and the world around it.
///
/// The runner itself supplies [`SYSTEM_FOLDERS`], private `/tmp`, `/var/tmp`, `/run`, `/dev` and `/proc`,
/// and `/etc/{hosts,resolv.conf,nsswitch.conf,passwd,group}`.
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
    /// Ports of localhost inside that get a listener of their own.
    pub host_ports: Vec<u16>,
    /// The ports to listen on if the kernel has no enforcer.
    pub direct_ports: Vec<u16>,
}

/// One part of the file system inside. Paths are absolute.
///
/// A missing target is created, on the host too if it lies in a writable bind. The agent can rename neither a
/// target nor a folder that leads to one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mount {
    /// A file or folder of the host, which must exist.
    Bind {
        #[serde(with = "path_bytes")]
        source: PathBuf,
        #[serde(with = "path_bytes")]
        target: PathBuf,
        writable: bool,
    },
    /// A read-only file with these contents.
    File {
        #[serde(with = "path_bytes")]
        target: PathBuf,
        #[serde(with = "serde_bytes")]
        contents: Vec<u8>,
    },
    /// An empty, writable folder in memory.
    Scratch {
        #[serde(with = "path_bytes")]
        target: PathBuf,
    },
    /// A path of the *host*, which need not exist yet. Wherever a bind would show it, it is absent, or empty
    /// and read-only. A bind whose source lies strictly inside it is still shown.
    Hidden {
        #[serde(with = "path_bytes")]
        path: PathBuf,
    },
}

impl Mount {
    /// A host path, read-only, at the same place inside.
    pub fn read_only(path: impl AsRef<Path>) -> Self {
        Self::Bind { source: path.as_ref().into(), target: path.as_ref().into(), writable: false }
    }

    /// A host path, writable, at the same place inside.
    pub fn writable(path: impl AsRef<Path>) -> Self {
        Self::Bind { source: path.as_ref().into(), target: path.as_ref().into(), writable: true }
    }

    /// A read-only file with these contents.
    pub fn file(target: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        Self::File { target: target.into(), contents: contents.into() }
    }

    /// A host path that no bind may show.
    pub fn hidden(path: impl Into<PathBuf>) -> Self {
        Self::Hidden { path: path.into() }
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

/// The host's folders that every sandbox shows read-only, where they exist.
pub const SYSTEM_FOLDERS: &[&str] = &[
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/var/cache/fontconfig",
    "/var/lib/ca-certificates",
    "/sys/devices/system/cpu",
    "/sys/kernel/mm/transparent_hugepage",
];

/// serde's own form of a path fails on names that are not UTF-8.
mod path_bytes {
    use super::{Deserialize, OsString, Path, PathBuf, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
