//! The netfilter enforcer, which needs no root. In the words of `nft`:
//!
//! ```text
//! table ip sandbox {
//!     chain steer {
//!         type filter hook prerouting priority mangle
//!         ip daddr 28.0.0.0/15 ip protocol tcp tproxy to 28.0.0.1:1
//!     }
//! }
//! ```

use std::ffi::CStr;
use std::io;

use netlink_bindings::nftables::{Chained, CmpOps, Nfgenmsg, PayloadBase, PushExprListAttrs, Registers};
use netlink_bindings::utils::Pusher;
use netlink_socket2::NetlinkSocket;

use super::addresses::{LISTENER, MASK, RANGE};
use crate::error::{During, Result};

/// Installs the rule in this process's network namespace. Keep the socket: closing it soon after a change makes
/// the kernel wait for a grace period.
pub fn install() -> Result<NetlinkSocket> {
    let mut socket = NetlinkSocket::new();
    transact(&mut socket).during("add the netfilter rule").map_err(|error| {
        error.with_fix("load the kernel's modules with `sudo modprobe nft_tproxy`, or use `--enforcer auto`")
    })?;
    Ok(socket)
}

fn transact(socket: &mut NetlinkSocket) -> io::Result<()> {
    let ipv4 = Nfgenmsg { nfgen_family: libc::NFPROTO_IPV4 as u8, ..Nfgenmsg::new() };
    let mut edge = Nfgenmsg::new();
    edge.set_res_id(libc::NFNL_SUBSYS_NFTABLES as u16);

    let mut batch = Chained::new(socket.reserve_seq(8));
    batch.request().op_batch_begin_do(&edge);
    batch.request().set_create().op_newtable_do(&ipv4).encode().push_name(TABLE);
    batch
        .request()
        .set_create()
        .op_newchain_do(&ipv4)
        .encode()
        .push_table(TABLE)
        .push_name(CHAIN)
        .push_type(c"filter")
        .nested_hook()
        .push_num(libc::NF_INET_PRE_ROUTING as u32)
        .push_priority(libc::NF_IP_PRI_MANGLE);
    steer(
        batch
            .request()
            .set_create()
            .op_newrule_do(&ipv4)
            .encode()
            .push_table(TABLE)
            .push_chain(CHAIN)
            .nested_expressions(),
    );
    batch.request().op_batch_end_do(&edge);
    Ok(socket.request_chained(&batch.finalize())?.recv_all()?)
}

fn steer<P: Pusher>(rule: Rule<P>) {
    const DESTINATION_OFFSET: u32 = 16;
    const PROTOCOL_OFFSET: u32 = 9;
    let rule = load(rule, DESTINATION_OFFSET, 4);
    let rule = keep_bits(rule, MASK);
    let rule = require(rule, &RANGE.octets());
    let rule = load(rule, PROTOCOL_OFFSET, 1);
    let rule = require(rule, &[libc::IPPROTO_TCP as u8]);
    let rule = set(rule, FIRST, &LISTENER.ip().octets());
    let rule = set(rule, SECOND, &LISTENER.port().to_be_bytes());
    let tproxy = rule.nested_elem().nested_data_tproxy();
    tproxy.push_family(libc::NFPROTO_IPV4 as u32).push_reg_addr(FIRST).push_reg_port(SECOND);
}

/// Loads a field of the IP header into the first register.
fn load<P: Pusher>(rule: Rule<P>, offset: u32, length: u32) -> Rule<P> {
    let payload = rule.nested_elem().nested_data_payload().push_dreg(FIRST);
    payload
        .push_base(PayloadBase::NetworkHeader as u32)
        .push_offset(offset)
        .push_len(length)
        .end_nested()
        .end_nested()
}

fn keep_bits<P: Pusher>(rule: Rule<P>, mask: u32) -> Rule<P> {
    let bitwise = rule.nested_elem().nested_data_bitwise().push_sreg(FIRST).push_dreg(FIRST).push_len(4);
    let bitwise = bitwise.nested_mask().push_value(&mask.to_be_bytes()).end_nested();
    bitwise.nested_xor().push_value(&[0; 4]).end_nested().end_nested().end_nested()
}

/// Ends the rule unless the first register holds `value`.
fn require<P: Pusher>(rule: Rule<P>, value: &[u8]) -> Rule<P> {
    let comparison = rule.nested_elem().nested_data_cmp().push_sreg(FIRST).push_op(CmpOps::Eq as u32);
    comparison.nested_data().push_value(value).end_nested().end_nested().end_nested()
}

fn set<P: Pusher>(rule: Rule<P>, register: u32, value: &[u8]) -> Rule<P> {
    let immediate = rule.nested_elem().nested_data_immediate().push_dreg(register);
    immediate.nested_data().push_value(value).end_nested().end_nested().end_nested()
}

type Rule<P> = PushExprListAttrs<P>;

const TABLE: &CStr = c"sandbox";
const CHAIN: &CStr = c"steer";
const FIRST: u32 = Registers::Reg1 as u32;
const SECOND: u32 = Registers::Reg2 as u32;
