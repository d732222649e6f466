//! Steers every TCP connection to 28.0.0.0/15, whatever its port, to the proxy's listener.
//!
//! `cargo xtask ebpf` builds it into `runner/src/network/steer.bpf.o`.

#![no_std]
#![no_main]

use aya_ebpf::bindings::sk_action::{SK_DROP, SK_PASS};
use aya_ebpf::macros::{map, sk_lookup};
use aya_ebpf::maps::SockMap;
use aya_ebpf::programs::SkLookupContext;

/// Holds the listener, at index 0.
#[map]
static LISTENER: SockMap = SockMap::with_max_entries(1, 0);

#[sk_lookup]
fn steer(context: SkLookupContext) -> u32 {
    // SAFETY: the kernel passes a valid context, and the verifier checks each read of it.
    let lookup = unsafe { &*context.lookup };
    // For IPv6 the address reads as zero.
    if lookup.protocol != TCP || u32::from_be(lookup.local_ip4) & MASK != RANGE {
        return SK_PASS;
    }
    // With the listener gone, nobody else may answer in its place.
    if LISTENER.redirect_sk_lookup(&context, 0, 0).is_ok() { SK_PASS } else { SK_DROP }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

const TCP: u32 = 6;
const RANGE: u32 = u32::from_be_bytes([28, 0, 0, 0]);
const MASK: u32 = u32::MAX << (32 - 15);
