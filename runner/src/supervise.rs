//! Stands in for the running command: passes signals on, stops when it stops, and reports its end.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH};
use nix::unistd::Pid;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use crate::channel::{Order, Report, wait_readable};
use crate::error::{During, Result};
use crate::terminal::Relay;
use crate::{Prepared, sys};

/// A running command. Dropping it ends everything inside.
pub struct Running {
    sandbox: Prepared,
    signals: SignalDelivery<UnixStream, SignalOnly>,
    relay: Option<Relay>,
}

/// A command that has ended. Dropping it waits until the kernel has taken the empty namespaces down.
pub struct Ended {
    /// As a shell would give it.
    pub status: u8,
    _remains: Running,
}

impl Prepared {
    /// Starts the command. From here on, signals to this process are the command's.
    pub fn start(self) -> Result<Running> {
        start(self)
    }
}

fn start(sandbox: Prepared) -> Result<Running> {
    let step = "listen for signals";
    let (read, write) = UnixStream::pair().during(step)?;
    let signals = SignalDelivery::with_pipe(read, write, SignalOnly, HANDLED).during(step)?;
    sandbox.init.channel.order(&Order::Start);
    let master = sandbox.init.channel.report()?.1.pop();
    let relay = sandbox.terminal.clone().zip(master).map(|(terminal, master)| Relay::start(terminal, master));
    Ok(Running { sandbox, signals, relay: relay.transpose()? })
}

impl Running {
    /// Relays signals and the terminal until the command and all that it started are gone. Call it on the
    /// main thread.
    pub fn wait(mut self) -> Result<Ended> {
        let status = self.supervise();
        self.relay = None;
        Ok(Ended { status: status?, _remains: self })
    }

    fn supervise(&mut self) -> Result<u8> {
        loop {
            let [has_report, has_signal] =
                wait_readable([self.sandbox.init.channel.as_fd(), self.signals.get_read().as_fd()])?;
            if has_signal {
                self.signals.pending().try_for_each(|signal| self.pass_on(signal))?;
            }
            if has_report {
                match (self.sandbox.init.channel.report()?.0, &self.relay) {
                    (Report::Ended(status), _) => return Ok(status),
                    // Ctrl-Z went to the command's own terminal. The user's shell waits for our whole job.
                    (Report::Stopped, Some(relay)) if relay.is_interactive() => {
                        self.suspend(Pid::from_raw(0))?
                    }
                    _ => {}
                }
            }
        }
    }

    fn pass_on(&self, signal: i32) -> Result<()> {
        match (signal, &self.relay) {
            (SIGWINCH, Some(relay)) => relay.resize(),
            (SIGCONT, Some(relay)) => relay.resume(),
            (SIGTSTP, relay) => {
                self.send(SIGTSTP);
                if !relay.as_ref().is_some_and(Relay::is_interactive) {
                    self.suspend(Pid::this())?;
                }
            }
            _ => self.send(signal),
        }
        Ok(())
    }

    fn suspend(&self, whom: Pid) -> Result<()> {
        self.relay.iter().for_each(Relay::pause);
        sys::suspend(whom).during("suspend")?;
        self.relay.iter().for_each(Relay::resume);
        self.send(SIGCONT);
        Ok(())
    }

    fn send(&self, number: i32) {
        let to_job = FROM_A_TERMINAL.contains(&number);
        self.sandbox.init.channel.order(&Order::Signal { number, to_job });
    }
}

const HANDLED: [i32; 10] =
    [SIGINT, SIGQUIT, SIGHUP, SIGTSTP, SIGCONT, SIGWINCH, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
/// A terminal sends these to a whole job, so we do too.
const FROM_A_TERMINAL: [i32; 6] = [SIGINT, SIGQUIT, SIGHUP, SIGTSTP, SIGCONT, SIGWINCH];
