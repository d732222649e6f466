//! Roots, proofs and notes, checked by libraries that share no code with ours.

use sandbox_receipts::{Keys, Proof};
use secrecy::ExposeSecret;
use serde_json::Value;
use signed_note::{Note, Signer, StandardSigner, StandardVerifier, VerifierList};
use tlog_tiles::{Checkpoint, Hash, HashReader, check_record, record_hash, stored_hashes, tree_hash};

use super::{Host, calls, lines};

struct Stored(Vec<Hash>);

impl HashReader for Stored {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|&index| self.0[index as usize]).collect())
    }
}

fn open_note(note: &str, key: &Value) -> Vec<u8> {
    let note = Note::from_bytes(note.as_bytes()).unwrap();
    let verifier = StandardVerifier::new(key.as_str().unwrap()).unwrap();
    assert_eq!(note.verify(&VerifierList::new(vec![Box::new(verifier)])).unwrap().0.len(), 1);
    note.text().to_vec()
}

fn open_checkpoint(note: &Value, key: &Value) -> Checkpoint {
    Checkpoint::from_bytes(&open_note(note.as_str().unwrap(), key)).unwrap()
}

#[test]
fn every_checkpoint_is_a_signed_note_of_the_rfc_6962_root() {
    let log = Host::new().run(70);
    let opening: Value = serde_json::from_slice(lines(&log)[0]).unwrap();
    let (mut stored, mut checked) = (Stored(Vec::new()), 0);
    for (line, before) in lines(&log).into_iter().zip(0..) {
        let record: Value = serde_json::from_slice(line).unwrap();
        if record["type"] == "checkpoint" {
            let checkpoint = open_checkpoint(&record["note"], &opening["run_key"]);
            assert_eq!(
                (checkpoint.size(), *checkpoint.hash()),
                (before, tree_hash(before, &stored).unwrap())
            );
            checked += 1;
        }
        let hashes = stored_hashes(before, line.trim_ascii_end(), &stored).unwrap();
        stored.0.extend(hashes);
    }
    assert!(checked >= 16);
}

#[test]
fn every_call_of_every_size_of_log_has_a_standard_inclusion_proof() {
    let host = Host::new();
    for size in 1..=24 {
        let log = host.open(&host.run(size));
        for call in calls(&log) {
            let proof = serde_json::to_value(Proof::of(&log, call.seq).unwrap()).unwrap();
            let checkpoint = open_checkpoint(&proof["checkpoint"], &proof["signer"]["run_key"]);
            for record in proof["records"].as_array().unwrap() {
                let line = record["line"].as_str().unwrap();
                let index = serde_json::from_str::<Value>(line).unwrap()["seq"].as_u64().unwrap() - 1;
                let path = record["path"].as_array().unwrap().iter();
                let path = path.map(|hash| Hash::parse_hash(hash.as_str().unwrap()).unwrap()).collect();
                check_record(
                    &path,
                    checkpoint.size(),
                    *checkpoint.hash(),
                    index,
                    record_hash(line.as_bytes()),
                )
                .unwrap();
            }
            assert_eq!(proof.to_string().matches("/call-").count(), 1);
            assert_eq!(Proof::verify(proof.to_string().as_bytes(), &host.trust()).unwrap().call, call);
        }
    }
}

#[test]
fn keys_and_the_endorsement_are_those_of_signed_notes() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use sha2::{Digest, Sha256};

    let (secret, public) = Keys::generate().unwrap();
    assert_eq!(format!("{:08x}", StandardSigner::new(secret.expose_secret()).unwrap().key_id()), public.id());

    let opening: Value = serde_json::from_slice(lines(&Host::new().run(0))[0]).unwrap();
    let digest = BASE64_STANDARD.encode(Sha256::digest(opening["run_key"].as_str().unwrap()));
    let signature = opening["endorsement"].as_str().unwrap();
    open_note(&format!("sandbox/v1/run-key\n{digest}\n\n— sandbox-host {signature}\n"), &opening["host_key"]);
}
