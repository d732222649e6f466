//! No change to a log leaves it complete, and the first bad line is named.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use sandbox_receipts::{Proof, Status};
use sha2::{Digest, Sha256};

use super::{Host, calls, lines, seeded};

/// Two runs of one host.
static SAMPLE: LazyLock<(Host, [Vec<u8>; 2])> = LazyLock::new(|| {
    let host = Host::new();
    let logs = [host.run(14), host.run(14)];
    (host, logs)
});

fn first_bad_line(log: &[u8]) -> Option<u64> {
    SAMPLE.0.open(log).verification().fault.as_ref().map(|fault| fault.line)
}

/// What a forger without the key can do: renumber the lines and redo their chain hashes.
fn rechained(lines: &[&[u8]]) -> Vec<u8> {
    let (mut log, mut last_leaf) = (Vec::new(), [0; 32]);
    for (line, seq) in lines.iter().zip(1..) {
        let line = str::from_utf8(line).unwrap();
        let middle = &line[line.find(',').unwrap()..line.rfind(r#","chain""#).unwrap()];
        let body = format!(r#"{{"seq":{seq}{middle}"#);
        let chain = Sha256::digest([&[0], body.as_bytes(), &last_leaf].concat());
        let line = format!(r#"{body},"chain":"{}"}}"#, hex::encode(&chain[..8]));
        last_leaf = Sha256::digest([&[0], line.as_bytes()].concat()).into();
        log.extend(line.bytes().chain([b'\n']));
    }
    log
}

#[test]
fn an_untouched_log_is_complete_only_for_those_who_trust_its_key() {
    let (host, [log, _]) = &*SAMPLE;
    assert_eq!(&rechained(&lines(log)), log);
    assert_eq!(host.open(log).verification().status, Status::Complete);
    let foreign = Host::new().open(log);
    assert_eq!(foreign.verification().status, Status::Untrusted);
    assert!(calls(&foreign).iter().all(|call| !call.signed));
}

#[test]
fn what_an_editor_does_is_named() {
    let (host, [log, _]) = &*SAMPLE;
    let text = str::from_utf8(log).unwrap();
    for (saved, cause) in [
        (text.replace('\n', "\r\n"), "CRLF"),
        (format!("\u{feff}{text}"), "byte order mark"),
        (format!("{text}\n"), "added after the end"),
    ] {
        assert!(host.open(saved.as_bytes()).verification().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn a_proof_of_a_write_is_unfinished_without_its_outcome() {
    let (host, [log, _]) = &*SAMPLE;
    let log = host.open(log);
    let mut proof = serde_json::to_value(Proof::of(&log, calls(&log)[2].seq).unwrap()).unwrap();
    proof["records"].as_array_mut().unwrap().pop();
    assert_eq!(
        Proof::verify(proof.to_string().as_bytes(), &host.trust()).unwrap().status,
        Status::Unfinished
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_changed_byte_is_found_on_its_line(at: Index, flipped in 1..=255u8) {
        let mut log = SAMPLE.1[0].clone();
        let at = at.index(log.len() - 1);
        let line = log[..at].iter().filter(|&&byte| byte == b'\n').count() as u64 + 1;
        log[at] ^= flipped;
        prop_assert_eq!(first_bad_line(&log), Some(line));
    }

    #[test]
    fn a_cut_log_is_unfinished(at: Index) {
        let (host, [log, _]) = &*SAMPLE;
        let cut = host.open(&log[..at.index(log.len())]);
        prop_assert_eq!(cut.verification().status, Status::Unfinished);
        let signed = cut.verification().signed_lines();
        prop_assert!(calls(&cut).iter().all(|call| call.seq <= signed || !call.signed));
    }

    #[test]
    fn moving_lines_is_found_even_with_the_chain_redone(one: Index, other: Index, edit in 0..5) {
        let (host, [log, sibling]) = &*SAMPLE;
        let (original, sibling) = (lines(log), lines(sibling));
        let (one, other) = (one.index(original.len() - 1), other.index(original.len().min(sibling.len())));
        let mut edited = original.clone();
        match edit {
            0 => drop(edited.remove(one)),
            1 => edited.swap(one, other),
            2 => edited.insert(one, original[other]),
            3 => edited[other] = sibling[other],
            _ => drop(edited.splice(other.max(1).., sibling[other.max(1)..].iter().copied())),
        }
        if let Some(first) = edited.iter().zip(&original).position(|(now, before)| now != before) {
            // The other run's opening is sound in itself, so there the second line gives it away.
            let expected = if edited[0] == sibling[0] { 2 } else { first as u64 + 1 };
            prop_assert_eq!(first_bad_line(&edited.concat()), Some(expected));
            prop_assert_eq!(host.open(&rechained(&edited)).verification().status, Status::Altered);
        }
    }

    #[test]
    fn a_rewritten_call_is_never_shown_as_signed(number in 0..14) {
        let (host, [log, _]) = &*SAMPLE;
        let text = str::from_utf8(log).unwrap().replace(&format!("/call-{number}-"), "/forged");
        let forged = host.open(&rechained(&lines(text.as_bytes())));
        prop_assert_eq!(forged.verification().status, Status::Altered);
        prop_assert!(calls(&forged).iter().all(|call| !call.signed));
    }

    #[test]
    fn a_changed_proof_proves_nothing(call: Index, at: Index, flipped in 1..128u8) {
        let (host, [log, _]) = &*SAMPLE;
        let log = host.open(log);
        let mut proof = serde_json::to_vec(&Proof::of(&log, call.get(&calls(&log)).seq).unwrap()).unwrap();
        let original = proof.to_ascii_lowercase();
        let at = at.index(proof.len());
        proof[at] ^= flipped;
        // A key's id may be in either case.
        let is_key_id = proof.to_ascii_lowercase() == original;
        prop_assert!(is_key_id || Proof::verify(&proof, &host.trust()).is_err());
    }
}
