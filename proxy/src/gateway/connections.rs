//! Bounds the gateway's connections, in all and for each address.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use sandbox_net::budget::{self, Budget};
use tokio::net::TcpStream;

/// The open connections.
#[derive(Default)]
pub(super) struct Connections(Mutex<HashMap<IpAddr, Share>>);

/// What one address holds. Its buffers are charged before its caller is known, so they have a budget of their own.
struct Share {
    connections: usize,
    memory: Budget,
}

/// One open connection, counted against its address.
pub(super) struct Slot {
    all: Arc<Connections>,
    address: IpAddr,
    pub memory: Budget,
}

impl Connections {
    pub fn enter(self: &Arc<Self>, stream: &TcpStream, is_behind_proxy: bool) -> Option<Slot> {
        let address = match stream.peer_addr().ok()?.ip().to_canonical() {
            // One machine has a whole /64.
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            address => address,
        };
        let mut connections = self.0.lock();
        if connections.values().map(|share| share.connections).sum::<usize>()
            >= budget::connections(CONNECTIONS)
        {
            return None;
        }
        let share =
            connections.entry(address).or_insert_with(|| Share { connections: 0, memory: Budget::memory() });
        if share.connections >= CONNECTIONS_OF_ONE && !is_behind_proxy {
            return None;
        }
        share.connections += 1;
        Some(Slot { all: self.clone(), address, memory: share.memory.clone() })
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().map(|share| share.connections).sum()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Entry::Occupied(mut share) = self.all.0.lock().entry(self.address) {
            share.get_mut().connections -= 1;
            if share.get().connections == 0 {
                share.remove();
            }
        }
    }
}

const CONNECTIONS: usize = 4096;
const CONNECTIONS_OF_ONE: usize = 256;
