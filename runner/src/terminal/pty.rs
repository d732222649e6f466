//! The command's own terminal, as init sets it up.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use nix::pty::{OpenptyResult, openpty};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, getpgrp, tcsetpgrp};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::termios::{
    LocalModes, OptionalActions, OutputModes, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};

/// A pseudo-terminal in the sandbox's own `/dev/pts`.
pub struct Pty {
    pub master: OwnedFd,
    slave: OwnedFd,
}

impl Pty {
    /// Puts a new terminal in the place of each standard stream that is the user's. `None` if none is.
    pub fn replace_terminals() -> io::Result<Option<Self>> {
        let Some(users) = super::user::first_terminal()? else { return Ok(None) };
        let OpenptyResult { master, slave } = openpty(None, None)?;
        fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        fcntl_setfd(&slave, FdFlags::CLOEXEC)?;

        let mut settings = tcgetattr(&users)?;
        if !super::user::is_interactive() {
            // The user's terminal goes on doing both.
            settings.local_modes.remove(LocalModes::ECHO);
            settings.output_modes.remove(OutputModes::OPOST);
        }
        tcsetattr(&slave, OptionalActions::Now, &settings)?;
        tcsetwinsize(&slave, tcgetwinsize(&users)?)?;
        // With init leading the session, the command's job has a parent there, and so Ctrl-Z can stop it.
        rustix::process::ioctl_tiocsctty(&slave)?;

        if io::stdin().is_terminal() {
            dup2_stdin(&slave)?;
        }
        if io::stdout().is_terminal() {
            dup2_stdout(&slave)?;
        }
        if io::stderr().is_terminal() {
            dup2_stderr(&slave)?;
        }
        Ok(Some(Self { master, slave }))
    }

    /// Makes the calling process's job the one that gets the keyboard.
    pub fn take_foreground(&self) -> nix::Result<()> {
        tcsetpgrp(&self.slave, getpgrp())
    }
}
