//! Ports of this machine that no agent may be connected to, whatever its policy says.
//!
//! A reservation is a name among the abstract Unix sockets. Like a port, it belongs to the network
//! namespace, holds for every user there, and ends with its process.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};

/// Reserves a port until it is dropped.
pub struct ReservedPort {
    _name: UnixDatagram,
}

impl ReservedPort {
    /// Fails if another process has reserved the port.
    pub fn new(port: u16) -> io::Result<Self> {
        Ok(Self { _name: UnixDatagram::bind_addr(&name(port)?)? })
    }

    /// Whether a connection to `address` would arrive at a reserved port. In doubt, it would.
    pub fn is_at(address: SocketAddr) -> bool {
        let fails_with = |result: io::Result<()>, kind| result.is_err_and(|error| error.kind() == kind);
        let found = name(address.port()).and_then(|name| UnixDatagram::unbound()?.connect_addr(&name));
        // Only an address of this machine can be bound.
        let bound = || UdpSocket::bind((address.ip().to_canonical(), 0)).map(drop);
        !fails_with(found, io::ErrorKind::ConnectionRefused)
            && !fails_with(bound(), io::ErrorKind::AddrNotAvailable)
    }
}

fn name(port: u16) -> io::Result<net::SocketAddr> {
    net::SocketAddr::from_abstract_name(format!("sandbox/reserved-port/{port}"))
}
