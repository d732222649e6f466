//! A world's namespaces. The stand-in lives in them, and everything else joins it there.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::thread;

use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;

use crate::control::{Instruction, PUBLIC_ADDRESS};
use crate::locations;

/// A network namespace with only loopback, and a mount namespace with its own name service.
pub struct Namespace {
    pid: u32,
    standin: Mutex<Child>,
}

/// The binary and the tools are mounted in the world, since their own folders may be closed to its user.
const SET_UP: &str = r#"
    PATH="$PATH:/usr/sbin:/sbin"
    ip link set lo up
    ip address add "$PUBLIC_ADDRESS/32" dev lo
    for file in hosts nsswitch.conf passwd group; do mount --bind "etc/$file" "/etc/$file"; done
    mount --bind -o ro "$BINARIES/sandbox" product/bin/sandbox
    if [ -d "$TOOLS/conda" ]; then mount --bind -o ro "$TOOLS/conda" tools; fi
    exec "$BINARIES/sandbox-standin" "$PWD/github"
"#;

impl Namespace {
    /// Creates the namespaces over the files in `root`, and starts the stand-in.
    pub fn create(root: &Path) -> Self {
        let mut unshare = Command::new("unshare");
        // Root stays in its own user namespace: BPF cannot be loaded from any other.
        if !geteuid().is_root() {
            unshare.args(["--user", "--map-root-user"]);
        }
        let standin = unshare
            .args(["--net", "--mount", "sh", "-ec", SET_UP])
            .env("PUBLIC_ADDRESS", PUBLIC_ADDRESS.to_string())
            .env("BINARIES", locations::binaries())
            .env("TOOLS", locations::tools())
            .current_dir(root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("`unshare` starts: it comes with util-linux");
        let namespace = Self { pid: standin.id(), standin: Mutex::new(standin) };
        namespace.instruct(&Instruction::Forget);
        namespace
    }

    /// Sends the stand-in an instruction and returns its answer.
    pub fn instruct(&self, instruction: &Instruction) -> Value {
        let mut standin = self.standin.lock().unwrap_or_else(PoisonError::into_inner);
        let line = serde_json::to_string(instruction).expect("an instruction is JSON") + "\n";
        let sent = standin.stdin.as_mut().expect("it is piped").write_all(line.as_bytes());
        let mut answer = String::new();
        let output = standin.stdout.as_mut().expect("it is piped");
        sent.and_then(|()| BufReader::new(output).read_line(&mut answer)).ok();
        serde_json::from_str(&answer).expect("the stand-in answers: if it stopped, it said why above")
    }

    /// A command that joins the namespaces as this user, and then runs its further arguments.
    pub fn enter(&self, uid: u32, gid: u32) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args([&format!("--target={}", self.pid), "--net", "--mount"]);
        if geteuid().is_root() {
            nsenter.args([format!("--setuid={uid}"), format!("--setgid={gid}")]);
        } else {
            nsenter.args(["--user", "--preserve-credentials", "unshare"]);
            nsenter.args([format!("--map-user={uid}"), format!("--map-group={gid}")]);
        }
        nsenter
    }

    /// Runs `work` on a thread that has joined the network namespace.
    pub fn in_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let network = File::open(format!("/proc/{}/ns/net", self.pid)).expect("the stand-in is running");
        let joined = || {
            setns(network, CloneFlags::CLONE_NEWNET).expect("joining a network namespace needs root");
            work()
        };
        thread::scope(|scope| scope.spawn(joined).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// The processes in the mount namespace, which only this world starts.
    fn members(&self) -> Vec<Pid> {
        let namespace_of = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
        let Some(ours) = namespace_of(&self.pid.to_string()) else { return Vec::new() };
        if namespace_of("self").is_none_or(|outer| outer == ours) {
            return Vec::new();
        }
        let names = fs::read_dir("/proc").into_iter().flatten().flatten();
        names
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| namespace_of(name).as_ref() == Some(&ours))
            .filter_map(|name| name.parse().ok().map(Pid::from_raw))
            .collect()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        for member in self.members() {
            kill(member, Signal::SIGKILL).ok();
        }
        let standin = self.standin.get_mut().unwrap_or_else(PoisonError::into_inner);
        standin.kill().and_then(|()| standin.wait()).ok();
    }
}
