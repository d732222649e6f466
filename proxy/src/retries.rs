//! Makes a client's retries of one write count as that write.
//!
//! PyGithub, for one, gives up after 15 seconds and posts again. So a write joins an identical one
//! that is held for approval, or whose client has left, and shares its reply.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Response;
use parking_lot::Mutex;
use sandbox_policies::call::Refusal;
use tokio::sync::watch;

use sandbox_net::Client;

/// The writes that are under way, and the replies that nobody has received.
#[derive(Default)]
pub(crate) struct Retries(Mutex<Writes>);

#[derive(Default)]
struct Writes {
    under_way: HashMap<Fingerprint, Vec<Arc<Progress>>>,
    /// Oldest first.
    undelivered: VecDeque<(Fingerprint, Instant, Arc<Ending>)>,
}

/// A digest of the agent and its request.
pub(crate) type Fingerprint = [u8; 32];

struct Progress {
    client: Client,
    /// Whether it is held for approval, or was.
    asks: AtomicBool,
    ending: watch::Sender<Option<Arc<Ending>>>,
}

/// How a write ended, where sending it again would be wrong.
pub(crate) enum Ending {
    Replied(Response<Bytes>),
    Denied(Refusal),
}

/// What a write is to do.
pub(crate) enum Turn<'a> {
    /// Go ahead. Dropping it without an ending lets the next identical write try.
    Lead(InFlight<'a>),
    /// Answer as an identical write was answered.
    Share(Arc<Ending>),
    /// Nothing: its client left while it waited.
    Left,
}

/// A write that identical ones may be waiting for.
pub(crate) struct InFlight<'a> {
    retries: &'a Retries,
    fingerprint: Fingerprint,
    progress: Arc<Progress>,
}

impl Retries {
    /// Identical writes that need no approval, and whose clients are all still there, are meant as several.
    pub async fn join(&self, fingerprint: Fingerprint, client: &Client) -> Turn<'_> {
        loop {
            let mut leader = {
                let mut writes = self.0.lock();
                writes.undelivered.retain(|(_, since, _)| since.elapsed() < KEPT_FOR);
                if let Some(ending) = writes.collect(fingerprint, client) {
                    return Turn::Share(ending);
                }
                let alike = writes.under_way.entry(fingerprint).or_default();
                match alike.iter().find(|other| other.asks.load(Relaxed) || other.client.is_leaving()) {
                    Some(other) => other.ending.subscribe(),
                    None => {
                        let ending = watch::Sender::new(None);
                        let progress =
                            Arc::new(Progress { client: client.clone(), asks: false.into(), ending });
                        alike.push(progress.clone());
                        return Turn::Lead(InFlight { retries: self, fingerprint, progress });
                    }
                }
            };
            tokio::select! {
                biased;
                ending = leader.wait_for(Option::is_some) => {
                    if let Some(ending) = ending.ok().and_then(|ending| ending.clone()) {
                        self.0.lock().collect(fingerprint, client);
                        return Turn::Share(ending);
                    }
                }
                () = client.leaving() => return Turn::Left,
            }
        }
    }
}

impl Writes {
    /// The undelivered ending of this write. It is kept until a client is there to receive it.
    fn collect(&mut self, fingerprint: Fingerprint, client: &Client) -> Option<Arc<Ending>> {
        let place = self.undelivered.iter().position(|(kept, ..)| *kept == fingerprint)?;
        let ending = self.undelivered[place].2.clone();
        if !client.is_leaving() {
            self.undelivered.remove(place);
        }
        Some(ending)
    }

    fn keep(&mut self, fingerprint: Fingerprint, ending: Arc<Ending>) {
        self.undelivered.push_back((fingerprint, Instant::now(), ending));
        let size = |ending: &Ending| if let Ending::Replied(reply) = ending { reply.body().len() } else { 0 };
        let mut bytes: usize = self.undelivered.iter().map(|(.., ending)| size(ending)).sum();
        while self.undelivered.len() > KEPT_REPLIES || (bytes > KEPT_BYTES && self.undelivered.len() > 1) {
            bytes -= self.undelivered.pop_front().map_or(0, |(.., ending)| size(&ending));
        }
    }
}

impl InFlight<'_> {
    /// Makes this the write that identical ones join, unless another has become that meanwhile.
    pub fn claim_asking(&self) -> bool {
        let writes = self.retries.0.lock();
        let mut alike = writes.under_way.get(&self.fingerprint).into_iter().flatten();
        let is_first = !alike.any(|other| other.asks.load(Relaxed) && !Arc::ptr_eq(other, &self.progress));
        self.progress.asks.store(is_first, Relaxed);
        is_first
    }

    /// Whether its own client, or that of a write which has joined it, is still there.
    pub fn is_awaited(&self) -> bool {
        !self.progress.client.is_leaving() || self.progress.ending.receiver_count() > 0
    }

    /// Hands the ending to the writes that have joined, or keeps it for a retry.
    pub fn end(self, ending: Ending) {
        let ending = Arc::new(ending);
        let mut writes = self.retries.0.lock();
        if self.progress.client.is_leaving() {
            writes.keep(self.fingerprint, ending.clone());
        }
        self.progress.ending.send_replace(Some(ending));
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut writes = self.retries.0.lock();
        let alike = writes.under_way.entry(self.fingerprint).or_default();
        alike.retain(|other| !Arc::ptr_eq(other, &self.progress));
        if alike.is_empty() {
            writes.under_way.remove(&self.fingerprint);
        }
    }
}

const KEPT_FOR: Duration = Duration::from_mins(5);
const KEPT_REPLIES: usize = 1000;
const KEPT_BYTES: usize = 16 << 20;

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    fn lead(retries: &Retries) -> InFlight<'_> {
        match retries.join([1; 32], &Client::default()).now_or_never() {
            Some(Turn::Lead(in_flight)) => in_flight,
            _ => panic!("it has to wait"),
        }
    }

    #[test]
    fn of_identical_writes_only_one_asks_and_later_ones_get_its_reply() {
        let (retries, client) = (Retries::default(), Client::default());
        let (first, second) = (lead(&retries), lead(&retries));
        assert!(first.claim_asking() && !second.claim_asking());
        let mut retry = pin!(retries.join([1; 32], &client));
        assert!(retry.as_mut().now_or_never().is_none());
        first.end(Ending::Replied(Response::new("created".into())));
        let Some(Turn::Share(ending)) = retry.now_or_never() else { panic!("it got no reply") };
        assert!(matches!(&*ending, Ending::Replied(reply) if reply.body() == "created"));
        // That reply was delivered, so the same request is a new write.
        lead(&retries);
    }

    #[test]
    fn a_write_that_ends_unsent_lets_its_retry_go_ahead() {
        let (retries, client) = (Retries::default(), Client::default());
        let first = lead(&retries);
        assert!(first.claim_asking());
        let mut retry = pin!(retries.join([1; 32], &client));
        assert!(retry.as_mut().now_or_never().is_none());
        drop(first);
        assert!(matches!(retry.now_or_never(), Some(Turn::Lead(_))));
    }
}
