//! The user's own terminal, which the relay and a prompt take turns at.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::{FileType, fstat};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::modes::Modes;
use crate::error::{During, Result};

/// The user's terminal.
#[derive(Clone)]
pub struct Terminal(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub device: File,
    pub state: Mutex<State>,
    pub prompt_ended: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub is_prompting: bool,
    /// The user's settings, while ours are in force.
    pub original: Option<Termios>,
    /// What the command has switched on.
    pub modes: Modes,
    /// The command's terminal, while it runs.
    pub master: Option<Arc<File>>,
}

impl Terminal {
    pub(crate) fn find() -> Result<Option<Self>> {
        let Some(stream) = first_terminal().during("open the terminal")? else { return Ok(None) };
        // A stream may be open in one direction only. After `su`, the device cannot be opened by its name.
        let device = File::options().read(true).write(true).open("/dev/tty").ok();
        let device = device.filter(|_| nix::unistd::tcgetpgrp(&stream).is_ok()).unwrap_or(stream);
        Ok(Some(Self(Arc::new(Shared { device, state: Mutex::default(), prompt_ended: Condvar::new() }))))
    }

    /// The state, once no prompt is up.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        self.0.prompt_ended.wait_while(&mut state, |state| state.is_prompting);
        state
    }

    /// Whether we may read and change it without being stopped. One that is not ours to control has no jobs.
    pub(super) fn is_foreground(&self) -> bool {
        nix::unistd::tcgetpgrp(&self.0.device).ok().is_none_or(|job| job == nix::unistd::getpgrp())
    }

    /// Switches to raw mode, and returns the settings from before.
    pub(super) fn make_raw(&self) -> io::Result<Termios> {
        let before = tcgetattr(&self.0.device)?;
        let mut raw = before.clone();
        raw.make_raw();
        self.apply(&raw)?;
        Ok(before)
    }

    pub(super) fn apply(&self, settings: &Termios) -> io::Result<()> {
        Ok(tcsetattr(&self.0.device, OptionalActions::Drain, settings)?)
    }
}

/// Whether the command is to get every key as it is pressed. In a pipeline it is not: other programs share the
/// terminal, so that keeps its own settings, and the command gets whole lines.
pub(super) fn is_interactive() -> bool {
    let is_piped = |stream: BorrowedFd| {
        fstat(stream)
            .is_ok_and(|it| matches!(FileType::from_raw_mode(it.st_mode), FileType::Fifo | FileType::Socket))
    };
    !is_piped(io::stdout().as_fd()) && io::stdin().is_terminal()
}

/// A copy of the first standard stream that is a terminal.
pub(super) fn first_terminal() -> io::Result<Option<File>> {
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    let stream = [input.as_fd(), output.as_fd(), errors.as_fd()].into_iter().find(IsTerminal::is_terminal);
    stream.map(|stream| stream.try_clone_to_owned().map(File::from)).transpose()
}

pub(super) fn has_input(device: &File, timeout: PollTimeout) -> bool {
    poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
}
