//! Checks a log from its first line to its last.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;
use serde::Deserialize;

use super::lines::Lines;
use super::{Fault, Status, Verification};
use crate::chain::{Chain, ENDING, LONGEST_LINE, Record};
use crate::checkpoint::note_member;
use crate::{Changes, Header, Identity, RunId, Summary, Trust, VERSION};

/// Takes the lines of a log one by one.
#[derive(Default)]
pub struct Verifier {
    pub found: Verification,
    chain: Chain,
    /// Checkpoints whose roots are right and whose signatures are yet to be checked.
    unchecked: Vec<(Summary, String)>,
    stage: Stage,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Open,
    Closing,
    Closed,
}

impl Verifier {
    /// Checks lines up to the end or the first fault, and brings `found` up to date.
    pub fn check_all(
        &mut self,
        lines: &mut Lines<'_>,
        trust: &Trust,
        progress: &mut dyn FnMut(u64),
    ) -> io::Result<()> {
        let mut reported = lines.offset;
        let fault = loop {
            let Some(line) = lines.next()? else { break self.check_rest(lines.rest()).err() };
            if let Err(fault) = self.check(line, trust) {
                break Some(fault);
            }
            if lines.offset - reported >= 1 << 20 {
                progress(lines.offset - std::mem::replace(&mut reported, lines.offset));
            }
        };
        progress(lines.offset - reported);
        // A bad signature, if there is one, stands on an earlier line.
        self.found.fault = self.check_signatures().err().or(fault);
        self.found.status = self.status(trust);
        self.found.key_ended = self.found.header.as_ref().and_then(|it| trust.end_of(&it.signer.host_key));
        Ok(())
    }

    fn check(&mut self, line: &[u8], trust: &Trust) -> Result<(), Fault> {
        let seq = self.chain.next_seq();
        let record = self.check_line(line, seq).map_err(|problem| Fault { line: seq, problem })?;
        self.found.lines = seq;
        self.found.length += line.len() as u64 + 1;
        if let (Record::Checkpoint, Some((Summary { root, .. }, _))) = (record, self.unchecked.last())
            && trust.pinned_roots.contains(root)
        {
            self.found.pinned_roots.push(root.clone());
        }
        if record == Record::Checkpoint && self.unchecked.len() >= SIGNATURE_BATCH {
            self.check_signatures()?;
        }
        Ok(())
    }

    /// Each checkpoint covers the lines of those before it, so a good last signature vouches for all.
    fn check_signatures(&mut self) -> Result<(), Fault> {
        let Some(header) = &self.found.header else { return Ok(()) };
        let is_good = |(summary, note): &(Summary, String)| {
            header.signer.run_key.open_note(note).is_some_and(|text| text == summary.text())
        };
        let mut batch = std::mem::take(&mut self.unchecked);
        let mut result = Ok(());
        if !batch.last().is_none_or(is_good) {
            let good = batch.iter().take_while(|checkpoint| is_good(checkpoint)).count();
            let problem =
                "the checkpoint's signature is wrong, so it or the lines since the last one were changed";
            result = Err(Fault { line: batch[good].0.size + 1, problem: problem.into() });
            batch.truncate(good);
        }
        if let Some((summary, note)) = batch.pop() {
            (self.found.signed, self.found.note) = (Some(summary), note);
        }
        result
    }

    fn status(&self, trust: &Trust) -> Status {
        match &self.found.header {
            _ if self.found.fault.is_some() => Status::Altered,
            Some(Header { signer, .. }) if !trust.accepts(&signer.host_key, RunId::start_of(&signer.run)) => {
                Status::Untrusted
            }
            _ if self.stage == Stage::Closed => Status::Complete,
            _ => Status::Unfinished,
        }
    }

    fn check_line(&mut self, line: &[u8], seq: u64) -> Result<Record, String> {
        if self.stage == Stage::Closed {
            return Err(AFTER_THE_END.into());
        }
        let (number, record) = Record::of(line).ok_or_else(|| not_a_record(line))?;
        if number != seq {
            return Err(format!(
                "record {number} stands where {seq} belongs: lines were removed, added or moved"
            ));
        }
        let before = (record == Record::Checkpoint).then(|| Summary::of(self.found.run(), &self.chain.tree));
        if !self.chain.accept(line) {
            return Err(if line.ends_with(b"\r") {
                CONVERTED
            } else {
                "the line does not match its chain hash"
            }
            .into());
        }
        if (record == Record::Open) != (seq == 1) || (self.stage == Stage::Closing && before.is_none()) {
            return Err("a record of this type cannot stand here".into());
        }
        match before {
            Some(summary) => self.check_checkpoint(line, summary)?,
            None => self.take_note_of(record, line)?,
        }
        Ok(record)
    }

    fn check_checkpoint(&mut self, line: &[u8], summary: Summary) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Checkpoint {
            note: String,
        }
        let Checkpoint { note } = parse(line)?;
        let spelling = format!(r#"{{"seq":{},"type":"checkpoint"{}"#, summary.size + 1, note_member(&note));
        if line.len() > LONGEST_CHECKPOINT
            || line.strip_prefix(spelling.as_bytes()).map(<[_]>::len) != Some(ENDING.len())
        {
            return Err("the checkpoint was changed".into());
        }
        if !note.starts_with(&summary.text()) {
            let last = self.unchecked.last().map(|(summary, _)| summary).or(self.found.signed.as_ref());
            let first = last.map_or(1, |summary| summary.size + 1);
            return Err(format!(
                "the checkpoint does not match: one of lines {first} to {} was changed",
                summary.size + 1
            ));
        }
        self.unchecked.push((summary, note));
        if self.stage == Stage::Closing {
            self.stage = Stage::Closed;
        }
        Ok(())
    }

    fn take_note_of(&mut self, record: Record, line: &[u8]) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Fields {
            time: Timestamp,
            version: Option<u32>,
            exit_status: Option<i32>,
            #[serde(default)]
            refused: BTreeMap<String, u64>,
            identity: Option<Identity>,
            workspace: Option<Changes>,
        }
        let found = &mut self.found;
        match record {
            Record::Call | Record::Intent => found.calls += 1,
            Record::Outcome | Record::Checkpoint => {}
            Record::Policy => found.policy_changes += 1,
            Record::Follows => found.follows = Some(parse(line)?),
            Record::Counts => {
                let Fields { refused, identity, .. } = parse(line)?;
                if found.identities.len() < MOST_IDENTITIES {
                    found.identities.extend(identity);
                }
                for (reason, count) in refused {
                    let total = found.counted.entry(reason).or_default();
                    *total = total.saturating_add(count);
                }
            }
            Record::Open => {
                let Fields { time, version, .. } = parse(line)?;
                if version != Some(VERSION) {
                    return Err(format!("the format is not version {VERSION}; a newer sandbox may read it"));
                }
                let header: Header = parse(line)?;
                if !header.signer.is_endorsed() {
                    return Err("the host key has not endorsed the run key".into());
                }
                (found.header, found.started) = (Some(header), Some(time));
            }
            Record::Close => {
                let Fields { time, exit_status, workspace, .. } = parse(line)?;
                found.workspace = workspace;
                (found.ended, found.exit_status, self.stage) = (Some(time), exit_status, Stage::Closing);
            }
        }
        Ok(())
    }

    /// Bytes without a line feed are a torn record, if they could be the start of the next one.
    fn check_rest(&self, rest: &[u8]) -> Result<(), Fault> {
        let line = self.chain.next_seq();
        let start = format!(r#"{{"seq":{line},"type":""#);
        let problem = match rest {
            [] => return Ok(()),
            _ if self.stage == Stage::Closed => AFTER_THE_END,
            _ if rest.len() >= LONGEST_LINE => "the line is longer than 16 MiB",
            // After a power cut, a file can end in zeros where its last blocks were never written.
            _ if start.bytes().zip(rest).all(|(expected, &byte)| byte == expected || byte == 0) => {
                return Ok(());
            }
            _ => not_a_record(rest),
        };
        Err(Fault { line, problem: problem.into() })
    }
}

fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(line).map_err(|error| format!("the record is malformed: {error}"))
}

fn not_a_record(line: &[u8]) -> &'static str {
    match line {
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            "an editor added a byte order mark; signatures cover exact bytes, so get the original file"
        }
        _ => "this is not a record of a receipt log",
    }
}

/// A slow run has a checkpoint for each call, and a signature costs as much as a hundred lines.
const SIGNATURE_BATCH: usize = 512;
const MOST_IDENTITIES: usize = 1000;
const LONGEST_CHECKPOINT: usize = 1024;
const AFTER_THE_END: &str = "something was added after the end of the log";
const CONVERTED: &str =
    "line endings were converted to CRLF; signatures cover exact bytes, so convert them back";
