//! Turns records into the lines of one log file. It has no lock and no thread: see [`super::Log`].

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use sandbox_common::random;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::appender::Appender;
use super::numbering::Numbering;
use crate::bodies::Keeper;
use crate::chain::{Chain, ENDING, LONGEST_LINE, Record};
use crate::checkpoint::{Signer, note_member};
use crate::note::SigningKey;
use crate::{Changes, Ci, Context, Error, Header, Keys, Opening, ReceiptId, Result, RunId, Summary, VERSION};

/// One log file that is being written.
pub struct Writer {
    pub run: RunId,
    pub appender: Appender,
    /// Writes that still owe this file their outcome.
    pub open_intents: usize,
    pub bodies: Arc<Keeper>,
    /// How many lines are known to be on the disk.
    pub synced: u64,
    /// What else must reach the disk before the log can be found and trusted after a power cut.
    pub unsynced_paths: Vec<PathBuf>,
    /// The number of the latest checkpoint's line.
    signed: u64,
    chain: Chain,
    key: SigningKey,
    salt_seed: [u8; 32],
}

impl Writer {
    /// Creates the file with its signed opening record.
    pub fn create(
        path: &Path,
        run: RunId,
        keys: &Keys,
        opening: Opening,
        previous: Option<RunId>,
    ) -> Result<Self> {
        let path = std::path::absolute(path).map_err(Error::file("create", path))?;
        let (signer, key) = Signer::generate(run, keys);
        let counter = Numbering::file(keys.state());
        let mut unsynced_paths = keys.stored_paths();
        unsynced_paths.extend(path.parent().map(Path::to_owned).into_iter().chain([counter.clone()]));
        let mut writer = Self {
            run,
            appender: Appender::create(&path)?,
            open_intents: 0,
            bodies: Arc::new(Keeper::beside(&path, opening.bodies.clone())?),
            synced: 0,
            unsynced_paths,
            signed: 0,
            chain: Chain::default(),
            key,
            salt_seed: random::bytes(),
        };
        // The number is taken last, so that a run which cannot start leaves no gap.
        writer.appender.make_room()?;
        let Numbering { host_id, number, .. } = Numbering::next(&counter)?;
        let (previous, ci) = (previous.map(|run| run.to_string()), Ci::from_environment());
        let context = Some(Context::here());
        writer.queue(
            Record::Open,
            &Header { version: VERSION, signer, host_id, number, previous, ci, context, opening },
        )?;
        writer.sign();
        writer.appender.flush()?;
        Ok(writer)
    }

    /// Adds a record to the tree and to the bytes that wait to be written.
    pub fn queue(&mut self, record: Record, fields: &impl Serialize) -> Result<ReceiptId> {
        let seq = self.chain.next_seq();
        let salt = self.salt(seq);
        let out = &mut self.appender.unwritten;
        let start = out.len();
        self.chain.begin(record, out);
        let _ = write!(out, r#","time":"{:.3}""#, Timestamp::now());

        // The fields join the line's own object: their braces give way.
        let brace = out.len();
        let encoded = serde_json::to_writer(&mut *out, fields);
        out.pop();
        out.extend_from_slice(br#","salt":""#);
        out.extend_from_slice(&salt);
        out.push(b'"');
        if encoded.is_err() || out.len() - start + ENDING.len() >= LONGEST_LINE {
            out.truncate(start);
            return Err(Error::TooLong);
        }
        out[brace] = b',';
        self.end_line(start);
        Ok(ReceiptId { run: self.run, seq })
    }

    /// How many lines there are, written or waiting.
    pub fn lines(&self) -> u64 {
        self.chain.tree.size()
    }

    /// Whether every record is in the file and under a checkpoint.
    pub fn is_settled(&self) -> bool {
        self.signed == self.lines() && self.appender.unwritten.is_empty()
    }

    /// Makes `is_settled` true.
    pub fn settle(&mut self) -> Result<()> {
        if self.signed < self.lines() {
            self.sign();
        }
        self.appender.flush()
    }

    /// Writes the closing record and the last checkpoint.
    pub fn close(mut self, exit_status: Option<i32>, changes: Option<Changes>) -> Result<Summary> {
        let mut fields = json!({ "exit_status": exit_status });
        if let Some(changes) = changes {
            fields["workspace"] = json!(changes);
        }
        self.queue(Record::Close, &fields)?;
        let summary = self.sign();
        let flushed = self.appender.flush();
        self.appender.release();
        flushed.map(|()| summary)
    }

    fn sign(&mut self) -> Summary {
        let summary = Summary::of(&self.run.to_string(), &self.chain.tree);
        let out = &mut self.appender.unwritten;
        let start = out.len();
        self.chain.begin(Record::Checkpoint, out);
        out.extend_from_slice(note_member(&self.key.note(&summary.text())).as_bytes());
        self.end_line(start);
        self.signed = self.lines();
        summary
    }

    fn end_line(&mut self, start: usize) {
        let out = &mut self.appender.unwritten;
        let ending = self.chain.seal(&out[start..]);
        out.extend_from_slice(&ending);
        out.push(b'\n');
    }

    /// 128 bits in hex that nobody can guess, at the cost of one hash block and no system call.
    fn salt(&self, seq: u64) -> [u8; 32] {
        let hash = Sha256::new_with_prefix(self.salt_seed).chain_update(seq.to_be_bytes()).finalize();
        let mut salt = [0; 32];
        let _ = hex::encode_to_slice(&hash[..16], &mut salt);
        salt
    }
}
