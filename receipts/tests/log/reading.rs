//! What readers make of writes, open logs, several logs, and the files of an earlier build.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use sandbox_receipts::{
    Call, Error, Follower, Irregularity, Keys, LogFile, Opening, Proof, RunId, Sequences, Status, Trust,
};

use super::{Host, calls, created, intend, read};

#[test]
fn the_golden_log_and_its_proof_still_verify() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden");
    let trust = Trust::load(&[golden.join("host.pub")], &golden).unwrap();
    let log = LogFile::open(&golden.join("run.jsonl"), &trust).unwrap();
    assert_eq!(log.verification().status, Status::Complete);
    let calls = calls(&log);
    let shown: Vec<_> = calls.iter().map(|call| format!("{} {}", call.decision, call.request())).collect();
    assert_eq!(
        shown[1..3],
        ["refuse PATCH /repos/acme/app/issues/2", "allow POST /repos/acme/app/issues/3/comments"]
    );

    let proof = fs::read_to_string(golden.join("write.proof.json")).unwrap();
    assert_eq!(Proof::verify(proof.as_bytes(), &trust).unwrap().call, calls[2]);
    assert_eq!(
        serde_json::to_string_pretty(&Proof::of(&log, calls[2].seq).unwrap()).unwrap(),
        proof.trim_end()
    );
}

#[test]
fn writes_come_out_in_order_with_their_own_outcomes() {
    let host = Host::new();
    let (log, path) = host.start();
    let [slow, quick, cut_off, killed] =
        ["/slow", "/quick", "/cut-off", "/killed"].map(|path| intend(&log, path));
    quick.finish(&created(2)).unwrap();
    slow.finish(&created(1)).unwrap();
    drop(cut_off);
    let calls = calls(&host.open(&fs::read(path).unwrap()));
    drop(killed);
    let outcomes: Vec<_> = calls.iter().map(|call| call.outcome.as_ref().unwrap().to_string()).collect();
    assert_eq!(outcomes, ["#1", "#2", "outcome unknown, the call was cut off", "outcome unknown"]);
}

#[test]
fn concurrent_writers_leave_one_sound_log() {
    let host = Host::new();
    let (log, path) = host.start();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..200).for_each(|_| assert!(log.record(&read("/x")).is_ok())));
            scope.spawn(|| (0..5).for_each(|number| intend(&log, "/y").finish(&created(number)).unwrap()));
        }
    });
    log.refusal_counted("host");
    log.close(Some(7)).unwrap();
    assert!(matches!(log.record(&read("/late")), Err(Error::Closed)));
    let found = host.open(&fs::read(path).unwrap()).verification().clone();
    assert_eq!(
        (found.status, found.calls, found.counted["host"], found.exit_status),
        (Status::Complete, 1640, 1, Some(7))
    );
}

#[test]
fn a_follower_gets_each_call_once_it_is_signed() {
    let host = Host::new();
    let (log, path) = host.start();
    let (mut follower, mut seen) = (Follower::open(&path).unwrap(), Vec::<Call>::new());
    let mut advance = |seen: &mut Vec<Call>| {
        let take = |_: &_, call| {
            seen.push(call);
            Ok::<_, Error>(())
        };
        follower.advance(&host.trust(), take).unwrap()
    };
    let write = intend(&log, "/write");
    log.record(&read("/read")).unwrap();
    let start = Instant::now();
    while seen.is_empty() {
        assert!(advance(&mut seen).is_none() && start.elapsed() < Duration::from_secs(10));
    }
    write.finish(&created(1)).unwrap();
    drop(log);
    assert_eq!(advance(&mut seen).unwrap().status, Status::Unfinished);
    let seen: Vec<_> = seen.iter().map(|call| (call.path.as_str(), call.status, call.signed)).collect();
    assert_eq!(seen, [("/read", None, true), ("/write", Some(201), true)]);
}

#[test]
fn a_gap_is_found_and_a_stranger_cannot_fill_it() {
    let host = Host::new();
    let logs: Vec<_> = (0..5).map(|_| host.run(1)).collect();
    let mut sequences = Sequences::default();
    [0, 3, 4, 4].into_iter().for_each(|index| sequences.add(host.open(&logs[index]).verification()));
    sequences.add(Host::new().open(&logs[1]).verification());
    sequences.add(host.open(super::lines(&logs[2])[0]).verification());
    assert!(matches!(sequences.irregularities()[..], [Irregularity::Missing { first: 2, last: 3, .. }]));
}

#[test]
fn a_rolled_log_is_pinned_by_the_next() {
    let host = Host::new();
    let (log, first) = host.start();
    let (write, second) = (intend(&log, "/across"), host.folder.path().join("second.jsonl"));
    assert!(log.roll_over(&second, RunId::generate(), &host.keys, Opening::default()).unwrap());
    write.finish(&created(1)).unwrap();
    log.close(None).unwrap();
    let [first, mut second] =
        [first, second].map(|path| host.open(&fs::read(path).unwrap()).verification().clone());
    assert_eq!((first.status, &first.signed), (Status::Complete, &second.follows));

    second.follows.as_mut().unwrap().size += 1;
    let mut sequences = Sequences::default();
    [&first, &second].into_iter().for_each(|found| sequences.add(found));
    assert_eq!(sequences.irregularities(), [Irregularity::Replaced { run: first.run().into() }]);
}

#[test]
fn old_logs_verify_after_two_rotations() {
    let host = Host::new();
    let log = host.run(1);
    let keys = [(); 2].map(|()| Keys::rotate(host.folder.path(), None).unwrap());
    assert_eq!(Keys::open(host.folder.path()).unwrap().public(), &keys[1]);
    assert_eq!(host.open(&log).verification().status, Status::Complete);
}
