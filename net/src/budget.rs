//! Bounds on what agents can make the proxy hold.

use std::sync::Arc;

use bytes::Bytes;
use nix::sys::resource::{Resource, getrlimit};
use sandbox_policies::call::{Reason, Refusal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A number of bytes that calls share. When it is used up, further calls are refused, not queued.
#[derive(Clone)]
pub struct Budget {
    kibibytes: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    holds: &'static str,
}

/// A share of a budget, given back on drop.
pub struct Charge(pub(crate) OwnedSemaphorePermit);

/// A place among the few large replies that are held and filtered at one time. The others wait for one,
/// since all together they would use up the budget, and none could finish.
pub struct Turn {
    turns: Arc<Semaphore>,
    taken: Option<OwnedSemaphorePermit>,
}

impl Turn {
    pub async fn take_if_large(&mut self, length: u64) {
        if length > LARGE && self.taken.is_none() {
            self.taken = self.turns.clone().acquire_owned().await.ok();
        }
    }
}

impl Budget {
    /// For buffers and HTTP/2 windows.
    pub fn memory() -> Self {
        Self::new(384 << 20, "memory")
    }

    /// For bodies spooled to disk.
    pub fn disk() -> Self {
        Self::new(4 << 30, "disk space")
    }

    fn new(bytes: u64, holds: &'static str) -> Self {
        Self {
            kibibytes: Arc::new(Semaphore::new((bytes >> 10) as usize)),
            turns: Arc::new(Semaphore::new(TURNS)),
            holds,
        }
    }

    pub fn charge(&self, bytes: u64) -> Result<Charge, Refusal> {
        let kibibytes = u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX);
        self.kibibytes.clone().try_acquire_many_owned(kibibytes).map(Charge).map_err(|_| {
            let holds = self.holds;
            Refusal::new(Reason::Busy, format!("Calls in progress use all the {holds} set aside for them. Let some finish, then send this again."))
        })
    }

    /// A turn that is not yet taken.
    pub fn turn(&self) -> Turn {
        Turn { turns: self.turns.clone(), taken: None }
    }

    /// Raises `charge` until it covers `bytes`.
    pub fn raise(&self, charge: &mut Charge, bytes: u64) -> Result<(), Refusal> {
        let missing = bytes.saturating_sub(charge.0.num_permits() as u64 * 1024);
        if missing > 0 {
            charge.0.merge(self.charge(missing)?.0);
        }
        Ok(())
    }
}

impl Charge {
    /// Keeps the charge for as long as any part of `buffer` is in use.
    pub fn covering(self, buffer: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Charged<B>(B, #[expect(dead_code, reason = "held for its drop")] Charge);
        impl<B: AsRef<[u8]>> AsRef<[u8]> for Charged<B> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }
        Bytes::from_owner(Charged(buffer, self))
    }
}

/// How many connections may be open: `most`, or fewer if the limit on open files allows no more.
///
/// Each may need a second descriptor, upstream. Some are set aside for the log, the store and pipes.
pub fn connections(most: usize) -> usize {
    let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let spare = files - (files / 2).min(SET_ASIDE);
    most.min(usize::try_from(spare / 2).unwrap_or(most))
}

const TURNS: usize = 2;
const LARGE: u64 = 2 << 20;
const SET_ASIDE: u64 = 192;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_charge_lasts_as_long_as_its_bytes() {
        let budget = Budget::new(4096, "memory");
        let mut charge = budget.charge(1).unwrap();
        budget.raise(&mut charge, 4000).unwrap();
        let tail = charge.covering(vec![0; 4000]).slice(3000..);
        assert_eq!(budget.charge(1).err().map(|refusal| refusal.reason), Some(Reason::Busy));
        drop(tail);
        assert!(budget.charge(4096).is_ok());
    }
}
