//! Copies keys to the command's terminal, and its output to the user's.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::io::ioctl_fionbio;
use rustix::termios::{tcgetwinsize, tcsetwinsize};

use super::user::{State, Terminal, has_input};
use crate::error::{During, Result};

/// The copying, on a thread of its own. Dropping it shows the last output and restores the terminal.
pub struct Relay {
    terminal: Terminal,
    master: Arc<File>,
    is_interactive: bool,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    pub fn start(terminal: Terminal, master: OwnedFd) -> Result<Self> {
        let step = "relay the terminal";
        ioctl_fionbio(&master, true).during(step)?;
        let master = Arc::new(File::from(master));
        terminal.lock().master = Some(master.clone());
        let mut relay =
            Self { terminal, master, is_interactive: super::user::is_interactive(), thread: None };
        relay.resume();
        let mut pump = Pump {
            terminal: relay.terminal.clone(),
            master: relay.master.clone(),
            wants_keys: io::stdin().is_terminal(),
            is_interactive: relay.is_interactive,
            typed: Vec::new(),
        };
        relay.thread = Some(thread::Builder::new().spawn(move || while pump.turn() {}).during(step)?);
        Ok(relay)
    }

    /// Whether keys such as Ctrl-Z go to the command's terminal, and not to us.
    pub fn is_interactive(&self) -> bool {
        self.is_interactive
    }

    /// Gives the user's settings back.
    pub fn pause(&self) {
        let mut state = self.terminal.lock();
        // What it drew just before it stopped belongs above the shell's prompt. A flood must not hold us up.
        for _ in 0..MOST_FINAL_READS {
            if !show_output(&self.terminal, &self.master, &mut state).unwrap_or(false) {
                break;
            }
        }
        if let Some(original) = state.original.take() {
            let _ = self.terminal.apply(&original);
        }
    }

    /// Takes the keyboard, if we are in the foreground.
    pub fn resume(&self) {
        if self.is_interactive {
            take_keyboard(&self.terminal, &mut self.terminal.lock());
        }
        self.resize();
    }

    pub fn resize(&self) {
        let _ = tcgetwinsize(&self.terminal.0.device).and_then(|size| tcsetwinsize(&self.master, size));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let mut state = self.terminal.0.state.lock();
        // This also ends a prompt that is up: nobody waits for its answer any more.
        state.master = None;
        drop(state);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        self.pause();
        if self.is_interactive && self.terminal.is_foreground() {
            // The terminal's replies to the command's last queries would be typed into the user's shell.
            let state = self.terminal.lock();
            if state.modes.has_queried() {
                thread::sleep(REPLY_TIME);
                let _ =
                    rustix::termios::tcflush(&self.terminal.0.device, rustix::termios::QueueSelector::IFlush);
            }
        }
    }
}

struct Pump {
    terminal: Terminal,
    master: Arc<File>,
    wants_keys: bool,
    is_interactive: bool,
    /// Keys that the command's terminal had no room for yet.
    typed: Vec<u8>,
}

impl Pump {
    /// Waits for something to copy and copies it. False once the command's terminal has closed.
    fn turn(&mut self) -> bool {
        let device = &self.terminal.0.device;
        let reads_keys = self.wants_keys && self.typed.is_empty() && self.terminal.is_foreground();
        let room = if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        let mut sources = [
            PollFd::new(self.master.as_fd(), PollFlags::POLLIN | room),
            PollFd::new(device.as_fd(), PollFlags::POLLIN),
        ];
        // No signal tells a running job that it was brought to the foreground.
        let _ = poll(&mut sources[..1 + usize::from(reads_keys)], PollTimeout::from(GLANCE_MILLISECONDS));

        let mut state = self.terminal.lock();
        if self.wants_keys && self.typed.is_empty() && self.terminal.is_foreground() {
            if self.is_interactive {
                take_keyboard(&self.terminal, &mut state);
            }
            // Asked again, since a prompt may have taken what was there.
            if has_input(device, PollTimeout::ZERO) {
                let mut keys = [0; 4096];
                match (&*device).read(&mut keys) {
                    Ok(length @ 1..) => self.typed.extend(&keys[..length]),
                    Ok(0) if device.is_terminal() => self.typed.push(END_OF_FILE),
                    _ => self.wants_keys = false,
                }
            }
        }
        if let Ok(taken) = (&*self.master).write(&self.typed) {
            self.typed.drain(..taken);
        }
        show_output(&self.terminal, &self.master, &mut state).is_ok_and(|more| more || state.master.is_some())
    }
}

fn take_keyboard(terminal: &Terminal, state: &mut State) {
    if state.original.is_none() && terminal.is_foreground() {
        state.original = terminal.make_raw().ok();
    }
}

/// Copies one piece of output. False if there was none, and an error if there will be no more.
fn show_output(terminal: &Terminal, mut master: &File, state: &mut State) -> io::Result<bool> {
    let mut output = [0; 16 << 10];
    let length = match master.read(&mut output) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
        outcome => outcome?,
    };
    state.modes.follow(&output[..length]);
    // If the user's terminal is gone, the command gets a hang-up, and must not block before it can act on it.
    let _ = (&terminal.0.device).write_all(&output[..length]);
    Ok(length > 0)
}

const END_OF_FILE: u8 = 4;
const GLANCE_MILLISECONDS: u8 = 200;
const MOST_FINAL_READS: usize = 64;
const REPLY_TIME: std::time::Duration = std::time::Duration::from_millis(30);
