//! A small file that proves one call, and shows no other.

use std::ops::Range;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::calls::{Joiner, OutcomeRecord};
use super::files::start_of;
use super::lines::Lines;
use super::{Call, LogFile, Status};
use crate::chain::{LONGEST_LINE, Record};
use crate::checkpoint::Signer;
use crate::merkle::{self, Hash, Tree};
use crate::{Error, Result, RunId, Summary, Trust, VERSION};

/// The record of one call, with its outcome if it is a write, and their paths to a signed root.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    format: String,
    version: u32,
    signer: Signer,
    checkpoint: String,
    records: Vec<Included>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Included {
    line: String,
    path: Vec<String>,
}

/// The leaves under each hash of a path, and the tree that is being built of them.
type Subtrees = Vec<(Range<u64>, Tree)>;

/// What a sound proof shows.
#[derive(Debug)]
pub struct Proven {
    /// `Complete` or `Untrusted`; or `Unfinished` for a write whose outcome is not in the proof.
    pub status: Status,
    /// The id of the host key.
    pub key: String,
    pub checkpoint: Summary,
    pub call: Call,
}

impl Proof {
    /// Proves the call on line `seq`, in two passes and constant memory.
    pub fn of(log: &LogFile, seq: u64) -> Result<Self> {
        let (found, invalid) = (&log.verification, |problem| Error::invalid(&log.path, problem));
        let (Some(header), None) = (&found.header, &found.fault) else {
            return Err(invalid(found.to_string()));
        };
        let size = found.signed_lines();
        let wanted = records_of_call(log, seq)?;
        if wanted.is_empty() {
            return Err(invalid(format!(
                "line {seq} is not a signed call; `sandbox receipts show` numbers the calls"
            )));
        }

        let empty = |range| (range, Tree::default());
        let mut paths: Vec<Subtrees> = wanted
            .iter()
            .map(|(seq, _)| merkle::siblings(seq - 1, size).into_iter().map(empty).collect())
            .collect();
        each_signed_line(log, |seq, line| {
            let leaf = merkle::leaf(line);
            let subtrees = paths.iter_mut().flatten().filter(|(range, _)| range.contains(&(seq - 1)));
            subtrees.for_each(|(_, tree)| tree.push(leaf));
        })?;
        let include = |((_, line), path): ((u64, String), Subtrees)| Included {
            line,
            path: path.iter().map(|(_, tree)| BASE64_STANDARD.encode(tree.root())).collect(),
        };
        Ok(Self {
            format: FORMAT.into(),
            version: VERSION,
            signer: header.signer.clone(),
            checkpoint: found.note.clone(),
            records: wanted.into_iter().zip(paths).map(include).collect(),
        })
    }

    /// The bytes of the file at `path`, if it says that it is a proof.
    pub fn find(path: &Path) -> Result<Option<Vec<u8>>> {
        let start = start_of(path, 4096)?;
        let is_proof =
            Record::of(&start).is_none() && memchr::memmem::find(&start, FORMAT.as_bytes()).is_some();
        // Two lines, in which each byte may need a backslash.
        is_proof.then(|| start_of(path, 5 * LONGEST_LINE as u64)).transpose()
    }

    /// Checks a proof. The error says what was altered, and may hold outside text.
    pub fn verify(bytes: &[u8], trust: &Trust) -> std::result::Result<Proven, String> {
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let proof: Self =
            serde_json::from_slice(json).map_err(|error| format!("the proof is malformed: {error}"))?;
        if (proof.format.as_str(), proof.version) != (FORMAT, VERSION) {
            return Err(format!("the format is not version {VERSION}; a newer sandbox may read it"));
        }
        if !proof.signer.is_endorsed() {
            return Err("the host key has not endorsed the run key".into());
        }
        let checkpoint = proof.open_checkpoint().ok_or("the checkpoint's signature is wrong")?;
        if !proof.records.iter().all(|record| record.root(checkpoint.size).as_ref() == Some(&checkpoint.root))
        {
            return Err("a record does not lead to the signed root".into());
        }

        let mut joiner = Joiner::new(usize::MAX);
        proof.records.iter().try_for_each(|record| joiner.push(record.line.as_bytes(), checkpoint.size))?;
        let belongs = |call: &Call| match &proof.records[..] {
            [_] => true,
            [_, outcome] => is_outcome_of(outcome.line.as_bytes(), call.seq),
            _ => false,
        };
        let mut call =
            joiner.pop_at_end().filter(belongs).ok_or("the records are not one call and its outcome")?;
        call.signed = trust.accepts(&proof.signer.host_key, RunId::start_of(&proof.signer.run));
        let status = match (call.signed, &call.outcome, proof.records.len()) {
            (false, ..) => Status::Untrusted,
            (true, Some(_), 1) => Status::Unfinished,
            (true, ..) => Status::Complete,
        };
        Ok(Proven { status, key: proof.signer.host_key.id(), checkpoint, call })
    }

    fn open_checkpoint(&self) -> Option<Summary> {
        let text = self.signer.run_key.open_note(&self.checkpoint)?;
        let [_, size, root] = text.lines().collect::<Vec<_>>()[..] else { return None };
        let summary =
            Summary { run: self.signer.run.clone(), size: size.parse().ok()?, root: root.to_owned() };
        (summary.text() == text).then_some(summary)
    }
}

impl Included {
    fn root(&self, size: u64) -> Option<String> {
        let decode = |hash| BASE64_STANDARD.decode(hash).ok()?.try_into().ok();
        let path: Vec<Hash> = self.path.iter().map(decode).collect::<Option<_>>()?;
        let (line, (seq, _)) = (self.line.as_bytes(), Record::of(self.line.as_bytes())?);
        merkle::root_from_path(merkle::leaf(line), seq.checked_sub(1)?, size, &path)
            .map(|it| BASE64_STANDARD.encode(it))
    }
}

fn records_of_call(log: &LogFile, wanted: u64) -> Result<Vec<(u64, String)>> {
    let mut records = Vec::new();
    each_signed_line(log, |seq, line| {
        let is_call = seq == wanted && matches!(Record::of(line), Some((_, Record::Call | Record::Intent)));
        if is_call || records.len() == 1 && is_outcome_of(line, wanted) {
            records.push((seq, String::from_utf8_lossy(line).into_owned()));
        }
    })?;
    Ok(records)
}

fn is_outcome_of(line: &[u8], intent: u64) -> bool {
    matches!(Record::of(line), Some((_, Record::Outcome)))
        && serde_json::from_slice::<OutcomeRecord>(line).is_ok_and(|outcome| outcome.intent == intent)
}

fn each_signed_line(log: &LogFile, mut take: impl FnMut(u64, &[u8])) -> Result<()> {
    let mut lines = Lines::new(&log.file, log.verification.length);
    for seq in 1..=log.verification.signed_lines() {
        let line = lines.next().map_err(Error::file("read", &log.path))?;
        take(seq, line.ok_or_else(|| Error::invalid(&log.path, "it was cut short while it was being read"))?);
    }
    Ok(())
}

const FORMAT: &str = "sandbox-proof";
