//! What init does to its empty network namespace.

use std::fs::File;
use std::net::{SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;

use nix::sys::socket::{Backlog, listen, setsockopt, sockopt};

use super::netlink::{Message, Netlink};
use super::{GATEWAY, LISTENER, PREFIX_LENGTH};
use crate::error::{During, Result, no_namespaces};

/// Brings loopback up with the range on it. Returns the listener, the DNS socket and the namespace.
pub fn open() -> Result<[OwnedFd; 3]> {
    configure_loopback().during("set up the sandbox's loopback").map_err(no_namespaces)?;
    let listener = listen_on(LISTENER)?;
    // tproxy hands connections only to a socket that has this set.
    setsockopt(&listener, sockopt::IpTransparent, &true).during("make the listener transparent")?;
    let dns = UdpSocket::bind((GATEWAY, 53)).during("open the sandbox's DNS port")?;
    let namespace = File::open("/proc/self/ns/net").during("open the network namespace")?;
    Ok([listener.into(), dns.into(), namespace.into()])
}

/// A listener with the longest queue that the kernel allows.
pub fn listen_on(address: SocketAddrV4) -> Result<TcpListener> {
    let step = format_args!("listen on port {} inside", address.port());
    let listener = TcpListener::bind(address).during(step)?;
    listen(&listener, Backlog::MAXALLOWABLE).during(step)?;
    Ok(listener)
}

fn configure_loopback() -> std::io::Result<()> {
    let up = libc::IFF_UP.to_ne_bytes();
    // struct ifinfomsg: family and type, index, flags, and the flags to change.
    let link = Message::new(libc::RTM_SETLINK, 0, [[0; 4], LOOPBACK, up, up].as_flattened());
    // struct ifaddrmsg: family, prefix length, flags and scope, then the index. On loopback, an address
    // makes its whole prefix local.
    let header = [[libc::AF_INET as u8, PREFIX_LENGTH, 0, libc::RT_SCOPE_UNIVERSE], LOOPBACK];
    let address = Message::new(libc::RTM_NEWADDR, libc::NLM_F_CREATE, header.as_flattened())
        .with(libc::IFA_LOCAL, GATEWAY.octets());
    Netlink::open(None)?.request(&[link.acknowledged(), address.acknowledged()])
}

/// Loopback has index 1 in every namespace.
const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();
