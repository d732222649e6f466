//! The command: its confinement, its start and its end.

use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use landlock::RulesetCreated;
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::unistd::{Pid, chdir, dup2_stderr, dup2_stdin, dup2_stdout, setpgid};
use rustix::thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities};

use super::upkeep::Upkeep;
use super::{filter, plan, root, ruleset};
use crate::channel::{Channel, Report};
use crate::error::{During, Error, Result};
use crate::terminal::Pty;
use crate::{Spec, sys};

/// A command whose world is ready.
pub struct Launch {
    command: Command,
    ruleset: Option<RulesetCreated>,
    pty: Option<Pty>,
}

impl Launch {
    /// Builds the file system and moves into it.
    pub fn prepare(spec: Spec, upkeep: &mut Upkeep) -> Result<Self> {
        let mounts = plan::complete(spec.mounts);
        // Each mount takes a descriptor while the root is built. The command gets the user's own limit back.
        let (usual, most) = getrlimit(Resource::RLIMIT_NOFILE).during("read the limit on open files")?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most).during("raise the limit on open files")?;
        root::build(&mounts)?;
        upkeep.watch(root::covers(&mounts), &spec.secrets)?;
        setrlimit(Resource::RLIMIT_NOFILE, usual, most).during("restore the limit on open files")?;
        chdir(&spec.directory).during(format_args!("enter {}", spec.directory.display()))?;
        let pty = Pty::replace_terminals().during("give the command a terminal")?;
        let ruleset = ruleset::create(&mounts)?;

        let (program, arguments) =
            spec.command.split_first().ok_or_else(|| Error::new("start", "no command"))?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(spec.environment);
        Ok(Self { command, ruleset, pty })
    }

    /// Forks, and has the child confine itself while the runner is still getting ready.
    pub fn fork(mut self, runner: &Channel) -> Result<Child> {
        let step = "start the command";
        let (mut held, release) = io::pipe().during(step)?;
        if let Some(pid) = sys::fork_init().during(step)? {
            // The child does this too: whichever is first, a signal to the job finds it.
            let _ = setpgid(pid, pid);
            release_streams().during("close init's standard streams")?;
            return Ok(Child { pid, release, master: self.pty.map(|pty| pty.master) });
        }
        if let Err(error) = self.confine().and_then(|()| held.read_exact(&mut [0]).during(step)) {
            let _ = runner.send(&Report::Failed(error), &[]);
            process::exit(125);
        }
        let error = self.command.exec();
        let program = self.command.get_program().to_string_lossy().escape_debug().to_string();
        let (status, cause) = match error.kind() {
            ErrorKind::NotFound => {
                (127, "not found in the sandbox: `--read PATH` shows it a further folder".into())
            }
            _ => (126, error.to_string()),
        };
        let _ = writeln!(io::stderr(), "sandbox: {program}: {cause}");
        process::exit(status);
    }

    fn confine(&mut self) -> Result<()> {
        setpgid(Pid::this(), Pid::this()).during("start a job")?;
        self.pty.iter().try_for_each(Pty::take_foreground).during("take the terminal")?;
        SigSet::empty().thread_set_mask().during("unblock signals")?;
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        set_capabilities(None, sets).during("drop capabilities")?;
        if let Some(ruleset) = self.ruleset.take() {
            ruleset.restrict_self().map_err(|cause| Error::new("apply the Landlock rules", cause))?;
        }
        Ok(())
    }
}

/// The command's process.
pub struct Child {
    pid: Pid,
    release: PipeWriter,
    master: Option<OwnedFd>,
}

impl Child {
    /// Lets it execute the command. Returns the runner's end of its terminal.
    pub fn start(&mut self) -> Option<OwnedFd> {
        // If it could not confine itself, it has told the runner so and ended.
        let _ = self.release.write_all(&[0]);
        self.master.take()
    }

    pub fn signal(&self, number: i32, to_job: bool) {
        // It may have ended just now.
        let _ = Signal::try_from(number)
            .and_then(|signal| if to_job { killpg(self.pid, signal) } else { kill(self.pid, signal) });
    }

    /// Reaps orphans, and says what became of the command. Its end is the end of all that it started.
    pub fn reap(&self) -> Option<Report> {
        let mut news = None;
        while let Ok(Some((pid, status))) = sys::wait_for_any(libc::WNOHANG | libc::WUNTRACED) {
            if pid != self.pid {
                continue;
            }
            if libc::WIFSTOPPED(status) {
                news = Some(Report::Stopped);
                continue;
            }
            end_all();
            let code = if libc::WIFEXITED(status) {
                libc::WEXITSTATUS(status)
            } else {
                128 + libc::WTERMSIG(status)
            };
            return Some(Report::Ended(code as u8));
        }
        news
    }
}

/// Returns once nothing but init is alive.
pub fn end_all() {
    // In a PID namespace, this reaches all of its processes but init, and no other.
    let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
    while sys::wait_for_any(libc::__WALL) != Err(Errno::ECHILD) {}
}

/// The part of the command's confinement that init can bear too. Applied while the runner is still planning, and
/// inherited, it costs the start no time.
pub fn confine_descendants() -> Result<()> {
    prctl::set_no_new_privs().during("give up new privileges")?;
    empty_bounding_set().during("drop capabilities")?;
    filter::apply()
}

/// Without it, uid 0 does not get its capabilities back at the next `execve`.
fn empty_bounding_set() -> rustix::io::Result<()> {
    for bit in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            Err(rustix::io::Errno::INVAL) => break,
            outcome => outcome?,
        }
    }
    Ok(())
}

fn release_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null))?)
}
