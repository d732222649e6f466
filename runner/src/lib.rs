//! Runs a command in namespaces whose only way out is a set of listeners.

mod error;
mod spec;

use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

pub use error::Error;
pub use spec::{Enforcer, Mount, SYSTEM_FOLDERS, Spec};

/// Call this first in `main`. In a process that was started as a sandbox's init, it never returns.
pub fn become_init_if_asked() {}

/// Empty namespaces, whose network is being set up in the background.
pub struct Sandbox;

impl Sandbox {
    /// Call this on the main thread before any other starts. `None` picks the best enforcer that works.
    pub fn create(_enforcer: Option<Enforcer>) -> Result<Self, Error> {
        todo!()
    }

    /// Yields the listeners, while the file system is built in the background.
    pub fn prepare(self, _spec: Spec) -> Result<(Prepared, Network), Error> {
        todo!()
    }
}

/// A sandbox whose command has not started. Dropping it ends everything inside.
pub struct Prepared;

impl Prepared {
    /// The enforcer in use.
    pub fn enforcer(&self) -> Enforcer {
        todo!()
    }

    /// The user's terminal, if a standard stream is one.
    pub fn terminal(&self) -> Option<Terminal> {
        todo!()
    }

    /// Starts the command.
    pub fn start(self) -> Result<Running, Error> {
        todo!()
    }
}

/// A running command.
pub struct Running;

impl Running {
    /// Relays signals and the terminal until the command and all that it started are gone.
    pub fn wait(self) -> Result<u8, Error> {
        todo!()
    }
}

/// Sockets that are bound inside, to be served from outside. All are blocking.
pub struct Network {
    /// `local_addr()` of an accepted stream is the address that the command dialled.
    pub listeners: Vec<TcpListener>,
    /// Where the command's DNS queries arrive.
    pub dns: UdpSocket,
    /// One listener for each of [`Spec::host_ports`].
    pub host_ports: Vec<(u16, TcpListener)>,
    /// Reaches the command's own servers.
    pub dialer: Dialer,
}

/// Connects to localhost inside.
#[derive(Clone)]
pub struct Dialer;

impl Dialer {
    /// Blocks until the server on `port` has accepted or refused.
    pub fn connect(&self, _port: u16) -> io::Result<TcpStream> {
        todo!()
    }
}

/// The user's terminal.
#[derive(Clone)]
pub struct Terminal;

impl Terminal {
    /// Takes the terminal from the agent until the prompt is dropped.
    pub fn take_over(&self) -> io::Result<Prompt> {
        todo!()
    }
}

/// A blank screen of the user's terminal that the agent can neither write to nor read from.
pub struct Prompt;

/// A key that a person pressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Character(char),
    Enter,
    Backspace,
    Up,
    Down,
    PageUp,
    PageDown,
    /// Ctrl-C or Ctrl-D.
    Interrupt,
}

impl Prompt {
    /// The next key, or `None` after `timeout`.
    pub fn read_key(&mut self, _timeout: Duration) -> io::Result<Option<Key>> {
        todo!()
    }

    /// Ignores keys again until the keyboard has been still. Call it on showing another question.
    pub fn discard_type_ahead(&mut self) {}

    /// Columns and rows.
    pub fn size(&self) -> (u16, u16) {
        todo!()
    }
}

impl io::Write for Prompt {
    fn write(&mut self, _bytes: &[u8]) -> io::Result<usize> {
        todo!()
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
