//! The counts behind a run's closing lines and a gateway's metrics.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use sandbox_policies::call::{Reason, Refusal};

/// What became of the calls so far.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub admitted: u64,
    pub refused: BTreeMap<Reason, u64>,
    /// The first few kinds of refused call.
    pub examples: Vec<Example>,
}

/// Refused calls that are alike. Its text comes from the agent.
#[derive(Clone, Debug)]
pub struct Example {
    pub reason: Reason,
    /// The first such call.
    pub call: String,
    /// The flags that would admit them.
    pub flag: Option<String>,
    pub count: u64,
}

#[derive(Default)]
pub(crate) struct Counter {
    admitted: AtomicU64,
    refused: Mutex<Tally>,
}

impl Counter {
    pub fn admit(&self) {
        self.admitted.fetch_add(1, Relaxed);
    }

    pub fn refuse(&self, refusal: &Refusal, call: String) {
        let Tally { refused, examples, .. } = &mut *self.refused.lock();
        *refused.entry(refusal.reason).or_default() += 1;
        let is_alike = |it: &Example| {
            it.reason == refusal.reason && it.flag == refusal.flag && (it.flag.is_some() || it.call == call)
        };
        match examples.iter().position(is_alike) {
            Some(index) => examples[index].count += 1,
            None if examples.len() < EXAMPLES => {
                examples.push(Example { reason: refusal.reason, call, flag: refusal.flag.clone(), count: 1 })
            }
            None => {}
        }
    }

    pub fn tally(&self) -> Tally {
        Tally { admitted: self.admitted.load(Relaxed), ..self.refused.lock().clone() }
    }
}

const EXAMPLES: usize = 50;
