//! The addresses inside the sandbox.

use std::net::{Ipv4Addr, SocketAddrV4};

/// The first address of 28.0.0.0/15. Tools that guard against private addresses refuse every reserved range,
/// so this one is ordinary. A real host there is still reached by its name, as all are.
pub(super) const RANGE: Ipv4Addr = Ipv4Addr::new(28, 0, 0, 0);

pub(super) const PREFIX_LENGTH: u8 = 15;

pub(super) const MASK: u32 = u32::MAX << (32 - PREFIX_LENGTH);

/// Where clients look even if they find no `resolv.conf`.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::LOCALHOST;

/// The source of connections to the range.
pub(super) const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(28, 0, 0, 1);

/// On a port that no server of the command's would want.
pub(super) const LISTENER: SocketAddrV4 = SocketAddrV4::new(OWN_ADDRESS, 1);

pub(super) const PROBE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(28, 1, 255, 254), 9);
