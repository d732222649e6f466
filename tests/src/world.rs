//! The world itself: its user, its files and the programs that run in it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use nix::unistd::{getegid, geteuid};
use tempfile::TempDir;

use crate::locations;
use crate::namespace::Namespace;
use crate::process::{Outcome, Program};

/// One test's machine. Dropping it ends its processes and removes its files.
pub struct World {
    pub setup: Setup,
    pub(crate) namespace: Namespace,
    root: TempDir,
}

/// Who runs the sandbox, and under which enforcer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setup {
    pub user: User,
    pub enforcer: &'static str,
}

/// The user whom a world's programs run as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Ordinary,
    Root,
}

impl Setup {
    pub const ORDINARY: Self = Self { user: User::Ordinary, enforcer: "auto" };
    pub const ROOT_NETFILTER: Self = Self { user: User::Root, enforcer: "netfilter" };
    pub const ROOT_EBPF: Self = Self { user: User::Root, enforcer: "ebpf" };
}

impl User {
    /// The user's uid and gid.
    pub fn ids(self) -> (u32, u32) {
        match self {
            Self::Root => (0, 0),
            Self::Ordinary if geteuid().is_root() => (4242, 4242),
            Self::Ordinary => (geteuid().as_raw(), getegid().as_raw()),
        }
    }
}

#[expect(clippy::new_without_default, reason = "a world starts processes, which a default should not")]
impl World {
    /// A world in which an ordinary user runs the sandbox.
    pub fn new() -> Self {
        Self::with(Setup::ORDINARY)
    }

    /// A world for each user and enforcer, one after the other.
    pub fn each() -> impl Iterator<Item = Self> {
        let ordinary = Setup { enforcer: "netfilter", ..Setup::ORDINARY };
        [ordinary, Setup::ROOT_NETFILTER, Setup::ROOT_EBPF].into_iter().map(|setup| {
            eprintln!("with {setup:?}");
            Self::with(setup)
        })
    }

    /// A world with this user and enforcer.
    pub fn with(setup: Setup) -> Self {
        assert!(setup.user == User::Ordinary || geteuid().is_root(), "this test needs root");
        let root = TempDir::with_prefix("world-").expect("the temporary folder is writable");
        lay_out(root.path()).expect("the world's files can be written");
        let world = Self { setup, namespace: Namespace::create(root.path()), root };
        world.create_folder(&world.workspace());
        world.write(world.home().join(".gitconfig"), GIT_CONFIG);
        world.add_github_hosts();
        world
    }

    /// A path under the world's own folder, which lies outside the home and the workspace.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }

    /// The user's home, which holds the XDG folders in their usual places.
    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    /// Where programs start.
    pub fn workspace(&self) -> PathBuf {
        self.home().join("work")
    }

    /// Writes a file that the user owns, and returns its path. A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace().join(path);
        self.create_folder(path.parent().expect("a file lies in a folder"));
        fs::write(&path, contents).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        self.give_to_user(&path);
        path
    }

    /// Reads a text file. A relative path is in the workspace.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.workspace().join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Creates a folder, and those above it, for the user.
    pub fn create_folder(&self, path: &Path) {
        if let Some(parent) = path.parent().filter(|_| !path.exists()) {
            self.create_folder(parent);
            fs::create_dir(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            self.give_to_user(path);
        }
    }

    /// Makes Octokit and the other fetched npm packages importable in the workspace.
    pub fn add_node_modules(&self) {
        self.mount_tools("npm/node_modules", &self.workspace().join("node_modules"));
    }

    /// Makes one of the fetched folders, `clients` or `managers`, appear in the world, and gives its path.
    pub fn add_tools(&self, name: &str) -> PathBuf {
        self.mount_tools(name, &self.path(name));
        self.path(name)
    }

    fn mount_tools(&self, name: &str, target: &Path) {
        self.create_folder(target);
        let source = locations::tools().join(name);
        self.as_root("mount").args(["--bind", "-o", "ro"]).arg(source).arg(target).output().succeeds();
    }

    /// A program that runs as the user, unsandboxed. It trusts the stand-in and has no token.
    pub fn outside(&self, program: impl AsRef<OsStr>) -> Program {
        self.trusting(self.program(self.setup.user, program))
    }

    /// Runs a shell script as [`World::outside`] does.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Outcome {
        self.outside("sh").args(["-ec", script]).output()
    }

    /// A program that runs as root, unsandboxed: to mount something, or to listen on a low port.
    pub fn as_root(&self, program: impl AsRef<OsStr>) -> Program {
        self.trusting(self.program(User::Root, program))
    }

    /// Runs `work` in the world's network. Sockets that it opens stay there.
    pub fn in_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.namespace.in_network(work)
    }

    pub(crate) fn program(&self, user: User, program: impl AsRef<OsStr>) -> Program {
        let (uid, gid) = user.ids();
        let root = self.root.path().display();
        let mut enter = self.namespace.enter(uid, gid);
        enter
            .env_clear()
            .env("PATH", format!("{root}/product/bin:{root}/tools/bin:{SYSTEM_PATH}"))
            .env("HOME", self.home())
            .env("USER", if user == User::Root { "root" } else { "tester" })
            .env("SSL_CERT_FILE", self.authority())
            .envs([("LANG", "C.UTF-8"), ("GH_TELEMETRY", "0"), ("GH_NO_UPDATE_NOTIFIER", "1")]);
        Program::new(enter, self.workspace(), program.as_ref())
    }

    fn trusting(&self, program: Program) -> Program {
        ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
            .into_iter()
            .fold(program, |program, name| program.env(name, self.authority()))
    }

    fn give_to_user(&self, path: &Path) {
        let (uid, gid) = self.setup.user.ids();
        chown(path, Some(uid), Some(gid)).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}

/// Writes what the namespace mounts, and the places where it mounts things.
fn lay_out(root: &Path) -> std::io::Result<()> {
    fs::set_permissions(root, Permissions::from_mode(0o755))?;
    for folder in ["etc", "github", "product/bin", "tools"] {
        fs::create_dir_all(root.join(folder))?;
    }
    let (uid, gid) = User::Ordinary.ids();
    let user = format!("tester:x:{uid}:{gid}::{}/home:/bin/sh\n", root.display());
    fs::write(root.join("etc/passwd"), fs::read_to_string("/etc/passwd")? + &user)?;
    fs::write(root.join("etc/group"), fs::read_to_string("/etc/group")? + &format!("tester:x:{gid}:\n"))?;
    fs::write(root.join("etc/nsswitch.conf"), "passwd: files\ngroup: files\nhosts: files\n")?;
    fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n")?;
    fs::write(root.join("product/bin/sandbox"), "")
}

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const GIT_CONFIG: &str = "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n";
