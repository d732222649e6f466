//! The bytes of a tunnel, which are known only when it closes.

use std::sync::Weak;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::shared::Shared;
use crate::{ReceiptId, Traffic};

/// Counts a tunnel's bytes, and records them when it is dropped.
#[must_use]
pub struct Meter {
    /// From the agent.
    pub sent: AtomicU64,
    /// To the agent.
    pub received: AtomicU64,
    id: ReceiptId,
    log: Weak<Shared>,
}

impl Meter {
    pub(super) fn new(id: ReceiptId, log: Weak<Shared>) -> Self {
        Self { sent: AtomicU64::new(0), received: AtomicU64::new(0), id, log }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let traffic = Traffic { sent: self.sent.load(Relaxed), received: self.received.load(Relaxed) };
        if let Some(log) = self.log.upgrade() {
            // On a full disk the record waits in memory.
            let _ = log.change(|state| state.record_traffic(self.id, traffic));
        }
    }
}
