//! The proxy's own line to init. Over it come the sockets for connections to servers inside, which belong to
//! the inner network since init makes them, and over it goes the order to end everything.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;
use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with};
use serde::{Deserialize, Serialize};

use super::processes::Processes;
use crate::channel::Channel;

/// Connects to localhost inside.
#[derive(Clone)]
pub struct Dialer(Arc<Mutex<Channel>>);

#[derive(Serialize, Deserialize)]
enum Request {
    Socket { is_ipv6: bool },
    Kill,
}

impl Dialer {
    pub(crate) fn new(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(channel)))
    }

    /// Blocks until the server on `port` has accepted or refused.
    pub fn connect(&self, port: u16) -> io::Result<TcpStream> {
        // A server told to listen on "localhost" may have taken either address.
        let over_ipv6 = |refusal| self.dial((Ipv6Addr::LOCALHOST, port).into()).map_err(|_| refusal);
        self.dial((Ipv4Addr::LOCALHOST, port).into()).or_else(over_ipv6)
    }

    /// Kills every process inside but init, which then reports the command's end.
    pub fn kill_all(&self) {
        // An init that has gone took them all with it.
        let _ = self.0.lock().send(&Request::Kill, &[]);
    }

    /// What runs inside. Init made the line, so the kernel names it as the other end.
    pub fn processes(&self) -> io::Result<Processes> {
        Ok(Processes::below(getsockopt(&self.0.lock().as_fd(), sockopt::PeerCredentials)?.pid()))
    }

    pub(crate) fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let ((), mut sockets) = {
            let channel = self.0.lock();
            channel.send(&Request::Socket { is_ipv6: address.is_ipv6() }, &[])?;
            channel.receive()?
        };
        let stream =
            TcpStream::from(sockets.pop().ok_or_else(|| io::Error::other("no socket could be opened"))?);
        // The limit on writing is the limit on connecting too.
        stream.set_write_timeout(Some(PATIENCE))?;
        connect(&stream, &address)?;
        stream.set_write_timeout(None)?;
        Ok(stream)
    }
}

/// Init's side: answers one request.
pub fn hand_out_socket(channel: &Channel) -> io::Result<()> {
    let Request::Socket { is_ipv6 } = channel.receive()?.0 else {
        // Only for process 1 of the sandbox does "all" mean just those inside.
        if Pid::this().as_raw() == 1 {
            let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        }
        return Ok(());
    };
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    match socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None) {
        Ok(socket) => channel.send(&(), &[socket.as_fd()]),
        Err(_) => channel.send(&(), &[]),
    }
}

const PATIENCE: Duration = Duration::from_secs(5);
