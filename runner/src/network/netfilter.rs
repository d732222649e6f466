//! The netfilter enforcer, which needs no root. In the words of `nft`:
//!
//! ```text
//! table ip sandbox {
//!     chain steer {
//!         type filter hook prerouting priority mangle
//!         ip daddr 198.18.0.0/15 ip protocol tcp tproxy to 198.18.0.1:1
//!     }
//! }
//! ```
//!
//! The numbers of attributes are those of `linux/netfilter/nf_tables.h`.

use rustix::net::netlink::NETFILTER;

use super::netlink::{Message, Netlink, attribute};
use super::{LISTENER, PREFIX_LENGTH, RANGE};
use crate::error::{During, Result};

/// Installs the rule in this process's network namespace. Keep the socket: closing it soon after a change makes
/// the kernel wait for a grace period.
pub fn install() -> Result<Netlink> {
    let install = || {
        let socket = Netlink::open(Some(NETFILTER))?;
        let (begin, end) = (batch(libc::NFNL_MSG_BATCH_BEGIN), batch(libc::NFNL_MSG_BATCH_END));
        socket.request(&[begin, table(), chain(), rule(), end]).map(|()| socket)
    };
    install().during("add the netfilter rule").map_err(|error| {
        error.with_fix("load the kernel's modules with `sudo modprobe nft_tproxy`, or use `--enforcer auto`")
    })
}

fn table() -> Message {
    const NAME: u16 = 1;
    create(libc::NFT_MSG_NEWTABLE).with(NAME, TABLE_NAME)
}

fn chain() -> Message {
    const TABLE: u16 = 1;
    const NAME: u16 = 3;
    const HOOK: u16 = 4;
    const TYPE: u16 = 7;
    let hook = numbered([number(libc::NF_INET_PRE_ROUTING), number(libc::NF_IP_PRI_MANGLE)]);
    let chain = create(libc::NFT_MSG_NEWCHAIN).with(TABLE, TABLE_NAME).with(NAME, CHAIN_NAME);
    chain.with(HOOK, hook).with(TYPE, "filter\0")
}

fn rule() -> Message {
    const TABLE: u16 = 1;
    const CHAIN: u16 = 2;
    const EXPRESSIONS: u16 = 4;
    const DESTINATION_OFFSET: i32 = 16;
    const PROTOCOL_OFFSET: i32 = 9;
    let (first, second) = (|| number(libc::NFT_REG_1), || number(libc::NFT_REG_2));
    let load = |offset, length| {
        let header = number(libc::NFT_PAYLOAD_NETWORK_HEADER);
        expression("payload\0", [first(), header, number(offset), number(length)])
    };
    let equals = |value: &[u8]| expression("cmp\0", [first(), number(libc::NFT_CMP_EQ), data(value)]);
    let mask = (u32::MAX << (32 - PREFIX_LENGTH)).to_be_bytes();
    let expressions = [
        load(DESTINATION_OFFSET, 4),
        expression("bitwise\0", [first(), first(), number(4), data(&mask), data(&[0; 4])]),
        equals(&RANGE.octets()),
        load(PROTOCOL_OFFSET, 1),
        equals(&[libc::IPPROTO_TCP as u8]),
        expression("immediate\0", [first(), data(&LISTENER.ip().octets())]),
        expression("immediate\0", [second(), data(&LISTENER.port().to_be_bytes())]),
        expression("tproxy\0", [number(libc::NFPROTO_IPV4), first(), second()]),
    ];
    let rule = create(libc::NFT_MSG_NEWRULE).with(TABLE, TABLE_NAME).with(CHAIN, CHAIN_NAME);
    rule.with(EXPRESSIONS, expressions.concat())
}

fn create(what: libc::c_int) -> Message {
    let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | what) as u16;
    Message::new(kind, libc::NLM_F_CREATE, &[libc::NFPROTO_IPV4 as u8, 0, 0, 0]).acknowledged()
}

fn batch(edge: libc::c_int) -> Message {
    Message::new(edge as u16, 0, &[0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8])
}

/// One element of a rule's list. Each kind of expression numbers its operands from 1.
fn expression<const N: usize>(name: &str, operands: [Vec<u8>; N]) -> Vec<u8> {
    numbered([numbered([name.into(), numbered(operands)])])
}

fn data(value: &[u8]) -> Vec<u8> {
    numbered([value.to_vec()])
}

fn number(value: i32) -> Vec<u8> {
    value.to_be_bytes().into()
}

/// Attributes 1, 2, 3… with these values.
fn numbered<const N: usize>(values: [Vec<u8>; N]) -> Vec<u8> {
    (1..).zip(values).flat_map(|(kind, value)| attribute(kind, value)).collect()
}

const TABLE_NAME: &str = "sandbox\0";
const CHAIN_NAME: &str = "steer\0";
