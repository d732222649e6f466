//! Storing, answering and spending requests.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use sandbox_common::random;

use super::marker;
use super::record::{Answer, ApprovalRequest, Choice, Flaw, LIFETIME, Proposal};
use crate::{Error, Notary, Role, Store, Table, key_for};

/// The requests of every agent that shares a store.
pub struct Approvals {
    pub(super) store: Arc<dyn Store>,
    notary: Arc<dyn Notary>,
    /// Keeps this process's concurrent requests from all taking the last place in a queue.
    submitting: tokio::sync::Mutex<Seen>,
}

/// By key, the requests that a full queue was found to hold: each one's last bytes, and when it expires.
type Seen = HashMap<String, (Option<Vec<u8>>, Timestamp)>;

/// What became of a [`Proposal`].
#[derive(Debug)]
pub enum Submission {
    New(ApprovalRequest),
    /// It had been asked before, and may have its answer.
    Known(ApprovalRequest),
    /// The agent has [`QUEUE_LIMIT`] requests already.
    QueueFull,
}

/// Everything in the queue.
#[derive(Debug, Default)]
pub struct Queue {
    /// Those that are unanswered, or whose answer no agent has collected. Oldest first.
    pub requests: Vec<ApprovalRequest>,
    /// The keys of records that someone has tampered with, or that this host cannot check.
    pub rejected: Vec<(String, Flaw)>,
}

/// A sign that a person is there to answer. It lapses unless it is renewed.
pub struct Presence(String);

impl Approvals {
    pub fn new(store: Arc<dyn Store>, notary: Arc<dyn Notary>) -> Self {
        Self { store, notary, submitting: tokio::sync::Mutex::default() }
    }

    /// Stores a question durably, unless the same one is there.
    pub async fn submit(&self, question: Proposal) -> Result<Submission, Error> {
        let mut seen = self.submitting.lock().await;
        let key = key(&question.agent, &question.binding);
        let request =
            ApprovalRequest { id: random::hex::<4>(), asked: Timestamp::now(), question, answer: None };
        loop {
            let found = self.load(&key).await?;
            match &found {
                Some(Found { request: Ok(known), .. }) => return Ok(Submission::Known(known.clone())),
                Some(Found { request: Err(flaw), .. }) => {
                    tracing::warn!("the stored approval for this write was rejected: {flaw}");
                }
                None if !self.make_room(&request.question.agent, &mut seen).await? => {
                    return Ok(Submission::QueueFull);
                }
                None => {}
            }
            if self.save(&key, found.as_ref(), &request).await? {
                return Ok(Submission::New(request));
            }
        }
    }

    /// The valid request with this binding, as it is now.
    pub async fn find(&self, agent: &str, binding: &str) -> Result<Option<ApprovalRequest>, Error> {
        Ok(self.load(&key(agent, binding)).await?.and_then(|found| found.request.ok()))
    }

    /// Reads the whole queue.
    pub async fn list(&self) -> Result<Queue, Error> {
        let mut queue = Queue::default();
        for key in self.store.keys(Table::Approvals).await? {
            match self.load(&key).await?.map(|found| found.request) {
                Some(Ok(request)) => queue.requests.push(request),
                Some(Err(flaw @ (Flaw::Forged | Flaw::Unauthorised | Flaw::Unreadable))) => {
                    queue.rejected.push((key, flaw))
                }
                Some(Err(Flaw::Expired | Flaw::Spent)) | None => {}
            }
        }
        queue.requests.sort_by_key(|request| request.asked);
        Ok(queue)
    }

    /// Whether this host's answers count.
    pub fn may_answer(&self) -> bool {
        self.notary.role() == Role::Approver
    }

    /// Answers the request as it was shown. Returns false if it is gone, or has its answer already.
    pub async fn answer(&self, shown: &ApprovalRequest, decision: Choice, by: &str) -> Result<bool, Error> {
        self.notary.require_approver()?;
        let key = shown.key();
        let found = self.load(&key).await?;
        if shown.answer.is_some() || !found.as_ref().is_some_and(|found| found.holds(shown)) {
            return Ok(false);
        }
        let answer = Answer { decision, by: by.to_owned(), at: Timestamp::now() };
        self.save(&key, found.as_ref(), &ApprovalRequest { answer: Some(answer), ..shown.clone() }).await
    }

    /// Uses up a request, durably, and says whether this caller was the one to do it. A copy of
    /// the record that is put back afterwards is rejected.
    pub async fn spend(&self, request: &ApprovalRequest) -> Result<bool, Error> {
        marker::sweep(&*self.store, Table::Spent).await?;
        let first = marker::set(&*self.store, Table::Spent, &request.spent_key()).await?;
        self.discard(&request.key()).await?;
        Ok(first && Timestamp::now() < request.expires())
    }

    /// Says that a person is watching, for [`PRESENCE`] from now.
    pub async fn arrive(&self) -> Result<Presence, Error> {
        let key = marker::key(Timestamp::now() + PRESENCE, &random::hex::<4>());
        marker::set(&*self.store, Table::Watchers, &key).await?;
        Ok(Presence(key))
    }

    /// Takes back what [`arrive`](Self::arrive) said.
    pub async fn leave(&self, presence: Presence) -> Result<(), Error> {
        self.store.remove(Table::Watchers, &presence.0).await
    }

    /// Whether anybody is watching the queue.
    pub async fn is_watched(&self) -> Result<bool, Error> {
        Ok(!marker::sweep(&*self.store, Table::Watchers).await?.is_empty())
    }

    /// Whether the agent may add a request, once those that count for nothing are gone.
    async fn make_room(&self, agent: &str, seen: &mut Seen) -> Result<bool, Error> {
        let prefix = key(agent, "");
        let mut keys = self.store.keys(Table::Approvals).await?;
        keys.retain(|key| key.starts_with(&prefix));
        seen.retain(|key, _| !key.starts_with(&prefix) || keys.contains(key));
        let mut taken = keys.len();
        for key in keys {
            if taken < QUEUE_LIMIT {
                break;
            }
            // An agent may go on asking, and each refusal must not cost a reading of its whole queue.
            let tail = self.store.tail(Table::Approvals, &key).await?;
            if seen.get(&key).is_some_and(|(known, expires)| *known == tail && Timestamp::now() < *expires) {
                continue;
            }
            if let Some(Found { request: Ok(request), .. }) = self.load(&key).await? {
                if !matches!(request.answer, Some(Answer { decision: Choice::Deny { .. }, .. })) {
                    seen.insert(key, (tail, request.expires()));
                    continue;
                }
                // Denials that no agent came back for must not keep its queue full.
                self.spend(&request).await?;
            }
            taken -= usize::from(self.discard(&key).await?);
        }
        Ok(taken < QUEUE_LIMIT)
    }

    /// Removes a record if it counts for nothing, and says whether its place is free.
    async fn discard(&self, key: &str) -> Result<bool, Error> {
        match self.load(key).await? {
            Some(Found { request: Ok(_), .. }) => Ok(false),
            Some(Found { record, .. }) => self.store.swap(Table::Approvals, key, Some(&record), None).await,
            None => Ok(true),
        }
    }

    pub(super) async fn load(&self, key: &str) -> Result<Option<Found>, Error> {
        let Some(record) = self.store.get(Table::Approvals, key).await? else { return Ok(None) };
        let request = match ApprovalRequest::unseal(&record, &*self.notary) {
            // A real approval, moved to where another write would look for its own.
            Ok(request) if request.key() != key => Err(Flaw::Forged),
            Ok(request) if self.store.get(Table::Spent, &request.spent_key()).await?.is_some() => {
                Err(Flaw::Spent)
            }
            other => other,
        };
        Ok(Some(Found { record, request }))
    }

    async fn save(&self, key: &str, old: Option<&Found>, request: &ApprovalRequest) -> Result<bool, Error> {
        // Signing syncs the key to the disk.
        let (request, notary, name) = (request.clone(), self.notary.clone(), key.to_owned());
        let unwritable = |cause| Error::Record { table: Table::Approvals, key: name, cause };
        let record = crate::store::blocking(move || request.seal(&*notary).map_err(unwritable)).await?;
        self.store.swap(Table::Approvals, key, old.map(|old| &*old.record), Some(&record)).await
    }
}

pub(super) struct Found {
    record: Vec<u8>,
    pub request: Result<ApprovalRequest, Flaw>,
}

impl Found {
    fn holds(&self, request: &ApprovalRequest) -> bool {
        self.request.as_ref().is_ok_and(|held| held.id == request.id && held.answer == request.answer)
    }
}

impl ApprovalRequest {
    fn key(&self) -> String {
        key(&self.question.agent, &self.question.binding)
    }

    /// The marker outlasts every version of the record: a day to answer, a day to spend, and a
    /// day for clocks that disagree.
    fn spent_key(&self) -> String {
        marker::key(self.asked.checked_add(LIFETIME * 3).unwrap_or(Timestamp::MAX), &self.id)
    }
}

/// One agent's keys share a prefix, so that its queue can be counted without being read.
pub(super) fn key(agent: &str, binding: &str) -> String {
    format!("{:.16}-{binding}", key_for(agent))
}

/// How many requests one agent may have in the queue.
pub const QUEUE_LIMIT: usize = 100;

/// How long a [`Presence`] lasts.
pub const PRESENCE: SignedDuration = SignedDuration::from_secs(15);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Embedded;
    use crate::conformance::{approvals, question};

    #[tokio::test]
    async fn an_approval_lasts_a_day_whichever_way_the_clock_moves() {
        for (hours_ago, valid) in [(23, true), (25, false), (-25, false)] {
            let folder = tempfile::tempdir().unwrap();
            let approvals = approvals(Arc::new(Embedded::open(folder.path())), "key");
            let at = Timestamp::now() - SignedDuration::from_hours(hours_ago);
            let answer = Some(Answer { decision: Choice::Approve, by: "ada".into(), at });
            let request =
                ApprovalRequest { id: "1".into(), asked: at, question: question("triage", 1), answer };
            assert!(approvals.save(&request.key(), None, &request).await.unwrap());

            let submission = approvals.submit(question("triage", 1)).await.unwrap();
            assert_eq!(matches!(submission, Submission::Known(_)), valid, "{hours_ago} hours ago");
        }
    }
}
