//! What every store must pass.
//!
//! A store's tests call [`suite!`] with a fixture type. Its `new()` makes empty storage, and each
//! `connect()` opens that storage as another process would.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};

use crate::approvals::{ApprovalRequest, Choice, Flaw, Outlines, Proposal, QUEUE_LIMIT, Submission};
use crate::{
    Admission, Approvals, Credentials, EVERYONE, Notary, Purpose, Role, Standing, Store, Table, key_for,
};

macro_rules! suite {
    ($fixture:ty) => {
        $crate::conformance::suite!($fixture:
            a_cap_admits_exactly_its_number,
            a_full_hour_says_when_there_is_room,
            a_suspension_stops_the_next_call,
            suspending_everyone_stops_agents_that_never_ran,
            one_of_many_swaps_wins,
            a_credential_holds_until_it_expires_or_is_revoked,
            an_approval_is_spent_once,
            a_request_is_answered_once,
            tampering_with_an_approval_voids_it,
            each_agent_has_a_bounded_queue,
            a_watcher_is_seen_until_it_leaves,
            outlines_follow_the_queue,
            a_request_is_held_until_its_last_client_leaves
        );
    };
    ($fixture:ty: $($case:ident),+) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
        async fn $case() {
            let fixture = <$fixture>::new();
            $crate::conformance::$case(|| fixture.connect()).await;
        }
    )+};
}
pub(crate) use suite;

pub trait Connect: Fn() -> Arc<dyn Store> {}
impl<F: Fn() -> Arc<dyn Store>> Connect for F {}

pub async fn a_cap_admits_exactly_its_number(connect: impl Connect) {
    let admitted = race(&connect, |store, _| async move {
        let mut admitted = 0;
        for _ in 0..200 {
            admitted += usize::from(store.admit("triage", Some(1000)).await.unwrap() == Admission::Admitted);
        }
        admitted
    });
    assert_eq!(admitted.await, 1000);

    let later = connect();
    assert!(matches!(later.admit("triage", Some(1000)).await.unwrap(), Admission::Full { .. }));
    assert_eq!(later.admit("triage", None).await.unwrap(), Admission::Admitted);
    assert_eq!(later.admit("other", Some(1000)).await.unwrap(), Admission::Admitted);
    assert_eq!(
        later.admit("triage", Some(1001)).await.unwrap(),
        Admission::Admitted,
        "refusals cost nothing"
    );
}

pub async fn a_full_hour_says_when_there_is_room(connect: impl Connect) {
    let (store, before) = (connect(), Timestamp::now());
    store.admit("triage", Some(1)).await.unwrap();
    let Admission::Full { room_at } = store.admit("triage", Some(1)).await.unwrap() else {
        panic!("admitted")
    };
    assert!(room_at >= before + SignedDuration::from_secs(3599));
    assert!(room_at <= Timestamp::now() + SignedDuration::from_secs(3601));
    assert!(matches!(store.admit("idle", Some(0)).await.unwrap(), Admission::Full { .. }));
}

pub async fn a_suspension_stops_the_next_call(connect: impl Connect) {
    let (run, operator, agent) = (connect(), connect(), "../any name, café");
    run.admit(agent, Some(9)).await.unwrap();
    operator.set_suspended(agent, true).await.unwrap();
    for cap in [Some(9), None] {
        assert_eq!(run.admit(agent, cap).await.unwrap(), Admission::Suspended);
    }
    let standing = Standing { agent: agent.into(), suspended: true, calls_in_last_hour: 1 };
    assert_eq!(operator.standings().await.unwrap(), [standing]);
    operator.set_suspended(agent, false).await.unwrap();
    assert_eq!(run.admit(agent, Some(9)).await.unwrap(), Admission::Admitted);
}

pub async fn suspending_everyone_stops_agents_that_never_ran(connect: impl Connect) {
    let (run, operator) = (connect(), connect());
    operator.set_suspended("own", true).await.unwrap();
    operator.set_suspended(EVERYONE, true).await.unwrap();
    for cap in [Some(1), None] {
        assert_eq!(run.admit("new", cap).await.unwrap(), Admission::Suspended);
    }
    assert!(operator.standings().await.unwrap().iter().any(|it| it.agent == EVERYONE && it.suspended));
    operator.set_suspended(EVERYONE, false).await.unwrap();
    assert_eq!(run.admit("new", Some(1)).await.unwrap(), Admission::Admitted);
    assert_eq!(run.admit("own", None).await.unwrap(), Admission::Suspended);
}

pub async fn one_of_many_swaps_wins(connect: impl Connect) {
    let winners = race(&connect, |store, racer| async move {
        store.swap(Table::Spent, "key", None, Some(&[racer, 0, 0xff])).await.unwrap().into()
    });
    assert_eq!(winners.await, 1);

    let store = connect();
    let record = store.get(Table::Spent, "key").await.unwrap();
    assert_eq!(store.keys(Table::Spent).await.unwrap(), ["key"]);
    assert_eq!(store.get(Table::Approvals, "key").await.unwrap(), None);
    assert!(!store.swap(Table::Spent, "key", Some(b"stale"), None).await.unwrap());
    assert!(store.swap(Table::Spent, "key", record.as_deref(), None).await.unwrap());
    assert!(store.keys(Table::Spent).await.unwrap().is_empty());
}

pub async fn a_credential_holds_until_it_expires_or_is_revoked(connect: impl Connect) {
    let (operator, gateway) = (Credentials::new(connect()), Credentials::new(connect()));
    let secret = issue(&operator, "triage", None).await;
    let expired = issue(&operator, "triage", Some(Timestamp::now())).await;
    let other = issue(&operator, "other", Some(Timestamp::MAX)).await;
    assert_eq!(gateway.identify(&secret).await.unwrap().as_deref(), Some("triage"));
    assert_eq!(gateway.identify(&expired).await.unwrap(), None);
    assert_eq!(gateway.identify(&key_for(&secret)).await.unwrap(), None, "the stored hash is no credential");

    assert_eq!(operator.revoke("triage").await.unwrap(), 2);
    assert_eq!(gateway.identify(&secret).await.unwrap(), None);
    assert_eq!(gateway.identify(&other).await.unwrap().as_deref(), Some("other"));
    assert_eq!(operator.list().await.unwrap().len(), 1);
}

pub async fn an_approval_is_spent_once(connect: impl Connect) {
    let (store, queue) = (connect(), approvals(connect(), "key"));
    let approved = approve(&queue, question("triage", 1)).await;
    let (key, copy) = only_record(&*store).await;
    let spenders = race(&connect, |store, _| {
        let approved = approved.clone();
        async move { approvals(store, "key").spend(&approved).await.unwrap().into() }
    });
    assert_eq!(spenders.await, 1);

    assert!(store.swap(Table::Approvals, &key, None, Some(&copy)).await.unwrap());
    let again = ask(&queue, question("triage", 1)).await;
    assert!(again.answer.is_none() && again.id != approved.id);
}

pub async fn a_request_is_answered_once(connect: impl Connect) {
    let (run, person) = (approvals(connect(), "key"), approvals(connect(), "key"));
    let request = ask(&run, question("triage", 1)).await;
    let again = person.submit(question("triage", 1)).await.unwrap();
    assert!(matches!(again, Submission::Known(known) if known == request));

    let denial = Choice::Deny { reason: Some("not now".into()) };
    assert!(person.answer(&request, denial.clone(), "ada").await.unwrap());
    assert!(!person.answer(&request, Choice::Approve, "bob").await.unwrap());
    let answer = run.find("triage", &request.question.binding).await.unwrap().unwrap().answer.unwrap();
    assert_eq!((answer.decision, answer.by.as_str()), (denial, "ada"));
}

pub async fn tampering_with_an_approval_voids_it(connect: impl Connect) {
    let (store, queue) = (connect(), approvals(connect(), "key"));
    approve(&queue, question("triage", 1)).await;
    let (key, genuine) = only_record(&*store).await;
    assert!(approvals(connect(), "another key").list().await.unwrap().requests.is_empty());

    let edited = String::from_utf8(genuine.clone()).unwrap().replace("Comment", "Approve").into_bytes();
    let moved = key.replace(&question("triage", 1).binding, &question("triage", 2).binding);
    store.remove(Table::Approvals, &key).await.unwrap();
    for (key, record, number, flaw) in [
        (&key, edited, 1, Flaw::Forged),
        (&key, b"{".to_vec(), 1, Flaw::Unreadable),
        (&moved, genuine, 2, Flaw::Forged),
    ] {
        assert!(store.swap(Table::Approvals, key, None, Some(&record)).await.unwrap());
        assert_eq!(queue.list().await.unwrap().rejected, [(key.clone(), flaw)]);
        assert_eq!(ask(&queue, question("triage", number)).await.answer, None);
        store.remove(Table::Approvals, key).await.unwrap();
    }
}

pub async fn each_agent_has_a_bounded_queue(connect: impl Connect) {
    let queue = approvals(connect(), "key");
    let submissions = join_all((0..=QUEUE_LIMIT).map(|number| queue.submit(question("noisy", number)))).await;
    assert_eq!(submissions.iter().filter(|result| matches!(result, Ok(Submission::QueueFull))).count(), 1);
    ask(&queue, question("quiet", 0)).await;

    let oldest = queue.list().await.unwrap().requests.remove(0);
    assert!(queue.spend(&oldest).await.unwrap());
    let newest = ask(&queue, question("noisy", 1000)).await;
    assert!(queue.answer(&newest, Choice::Deny { reason: None }, "ada").await.unwrap());
    ask(&queue, question("noisy", 1001)).await;
}

pub async fn a_watcher_is_seen_until_it_leaves(connect: impl Connect) {
    let (run, person) = (approvals(connect(), "key"), approvals(connect(), "key"));
    assert!(connect().swap(Table::Watchers, "1000-killed", None, Some(b"{}")).await.unwrap());
    assert!(!run.is_watched().await.unwrap());
    let presence = person.arrive().await.unwrap();
    assert!(run.is_watched().await.unwrap());
    person.leave(presence).await.unwrap();
    assert!(!run.is_watched().await.unwrap());
}

pub async fn outlines_follow_the_queue(connect: impl Connect) {
    let (run, page, mut outlines) =
        (approvals(connect(), "key"), approvals(connect(), "key"), Outlines::default());
    let mut changes = connect().watch(&[Table::Approvals]).unwrap();
    let long = Proposal { details: vec!["x".repeat(100_000)], ..question("triage", 1) };
    let first = ask(&run, long.clone()).await;
    changes.next().await.unwrap();
    let [outline] = &outlines.unanswered(&page).await.unwrap()[..] else { panic!("not one") };
    assert_eq!((&outline.id, outline.question.details.len()), (&first.id, 0));
    assert_eq!(page.unanswered(outline).await.unwrap().as_ref(), Some(&first));

    // The same write asks again, under the same key and in a record of the same size.
    assert!(run.spend(&first).await.unwrap());
    let second = ask(&run, long).await;
    assert_eq!(outlines.unanswered(&page).await.unwrap()[0].id, second.id);
    assert_eq!(page.unanswered(outline).await.unwrap(), None);
    assert!(run.answer(&second, Choice::Approve, "ada").await.unwrap());
    assert_eq!(outlines.unanswered(&page).await.unwrap(), []);
}

pub async fn a_request_is_held_until_its_last_client_leaves(connect: impl Connect) {
    let (run, person) = (approvals(connect(), "key"), approvals(connect(), "key"));
    let (request, other) = (ask(&run, question("triage", 1)).await, ask(&run, question("triage", 2)).await);
    run.hold(&other.question.binding, Timestamp::UNIX_EPOCH).await.unwrap();
    let one = run.hold(&request.question.binding, Timestamp::MAX).await.unwrap();
    let another = run.hold(&request.question.binding, Timestamp::MAX).await.unwrap();
    run.release(one).await.unwrap();
    let held = person.held().await.unwrap();
    assert!(held.contains(&request) && !held.contains(&other));
    run.release(another).await.unwrap();
    assert!(!person.held().await.unwrap().contains(&request));
}

pub fn approvals(store: Arc<dyn Store>, key: &'static str) -> Approvals {
    Approvals::new(store, Arc::new(SharedKey(key)))
}

pub fn question(agent: &str, number: usize) -> Proposal {
    let binding = key_for(&number.to_string());
    Proposal { agent: agent.into(), title: "Comment".into(), binding, ..Proposal::default() }
}

async fn ask(queue: &Approvals, question: Proposal) -> ApprovalRequest {
    match queue.submit(question).await.unwrap() {
        Submission::New(request) => request,
        other => panic!("expected a new request, got {other:?}"),
    }
}

pub async fn approve(queue: &Approvals, question: Proposal) -> ApprovalRequest {
    let request = ask(queue, question).await;
    assert!(queue.answer(&request, Choice::Approve, "ada").await.unwrap());
    queue.find(&request.question.agent, &request.question.binding).await.unwrap().unwrap()
}

pub async fn issue(credentials: &Credentials, agent: &str, expires: Option<Timestamp>) -> String {
    let secret = crate::credentials::generate();
    credentials.issue(&secret, agent, expires).await.unwrap();
    secret
}

async fn only_record(store: &dyn Store) -> (String, Vec<u8>) {
    let [key] = <[String; 1]>::try_from(store.keys(Table::Approvals).await.unwrap()).unwrap();
    let record = store.get(Table::Approvals, &key).await.unwrap().unwrap();
    (key, record)
}

/// Runs eight racers at once, each on its own connection, and adds up their results.
async fn race<F>(connect: &impl Connect, racer: impl Fn(Arc<dyn Store>, u8) -> F) -> usize
where
    F: Future<Output = usize> + Send + 'static,
{
    let racers = (0..8).map(|number| tokio::spawn(racer(connect(), number)));
    join_all(racers).await.into_iter().map(Result::unwrap).sum()
}

pub struct SharedKey(pub &'static str);

impl Notary for SharedKey {
    fn sign(&self, _: Purpose, message: &[u8]) -> String {
        key_for(&format!("{}{}", self.0, hex::encode(message)))
    }

    fn verify(&self, purpose: Purpose, message: &[u8], signature: &str, _: Timestamp) -> Option<Role> {
        (self.sign(purpose, message) == signature).then_some(Role::Approver)
    }

    fn role(&self) -> Role {
        Role::Approver
    }
}
