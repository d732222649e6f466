//! Connections from outside to servers inside. Init makes the socket, and so it belongs to the inner network.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with};

use crate::channel::Channel;

/// Connects to localhost inside.
#[derive(Clone)]
pub struct Dialer(Arc<Mutex<Channel>>);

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

    pub(crate) fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let ((), mut sockets) = {
            let channel = self.0.lock();
            channel.send(&address.is_ipv6(), &[])?;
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

/// Init's side: answers one request with a socket.
pub fn hand_out_socket(channel: &Channel) -> io::Result<()> {
    let (is_ipv6, _) = channel.receive()?;
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    match socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None) {
        Ok(socket) => channel.send(&(), &[socket.as_fd()]),
        Err(_) => channel.send(&(), &[]),
    }
}

const PATIENCE: Duration = Duration::from_secs(5);
