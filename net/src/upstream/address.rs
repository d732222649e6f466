//! Which addresses a name may lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// How far the operator vouched for a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The policy spells the name out, so it may be a private or local service.
    Named,
    /// A wildcard admitted the name. Whoever controls its DNS must not reach into the host's network.
    Public,
}

/// Says what kind of address this is, if it must not be dialled.
pub fn objection(address: IpAddr, reach: Reach) -> Option<&'static str> {
    let address = delivered_to(address);
    let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
    if within(&LINK_LOCAL) {
        Some("a link-local or cloud metadata address, which is never dialled")
    } else if reach == Reach::Public && within(&NOT_PUBLIC) {
        Some("a private or local address, which only an exact name in `hosts` admits")
    } else {
        None
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address delivers to. Any other stands for itself.
pub fn delivered_to(address: IpAddr) -> IpAddr {
    let IpAddr::V6(long) = address else { return address };
    let join = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match Ipv6Addr::segments(&long) {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => join(high, low).into(),
        _ => address,
    }
}

/// The address ranges in a built-in list.
pub fn ranges(text: &str) -> Vec<IpNet> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).map(|range| range.parse().expect("a built-in range")).collect()
}

/// Link-local ranges, and the metadata services that lie outside them.
static LINK_LOCAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges("169.254.0.0/16 fe80::/10 fd00:ec2::/32 fd20:ce::254/128 100.100.100.200/32 168.63.129.16/32")
});

static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
         192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
         ::/3 2001::/23 2001:db8::/32 3fff::/20 4000::/2 8000::/1",
    )
});

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(address: &str, reach: Reach) -> bool {
        objection(address.parse().unwrap(), reach).is_none()
    }

    #[test]
    fn link_local_never_passes_however_it_is_written() {
        for address in [
            "169.254.169.254",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
            "2002:a9fe:a9fe::",
            "fe80::1",
            "fd00:ec2::254",
        ] {
            assert!(!passes(address, Reach::Named), "{address}");
        }
    }

    #[test]
    fn private_addresses_need_an_exact_name() {
        for address in [
            "127.0.0.1",
            "0.0.0.0",
            "10.1.2.3",
            "100.64.0.1",
            "192.168.1.1",
            "::1",
            "::",
            "fd12::1",
            "::ffff:10.0.0.1",
        ] {
            assert!(passes(address, Reach::Named), "{address}");
            assert!(!passes(address, Reach::Public), "{address}");
        }
    }

    #[test]
    fn public_addresses_pass_under_a_wildcard() {
        for address in ["93.184.215.14", "2606:4700::1111", "::ffff:93.184.215.14"] {
            assert!(passes(address, Reach::Public), "{address}");
        }
    }
}
