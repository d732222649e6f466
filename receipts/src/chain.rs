//! The frame of a line: its number and type at the start, its chain hash at the end.
//!
//! The chain hash proves nothing, since anyone can compute it. It tells which line changed, where a
//! checkpoint can only tell that one did.

use std::io::Write;

use sha2::Digest;

use crate::merkle::{Hash, Tree, leaf_hasher};

/// The lines of a log so far, as the writer and the verifier both see them.
#[derive(Default)]
pub struct Chain {
    pub tree: Tree,
    last_leaf: Hash,
}

impl Chain {
    /// The number of the next line.
    pub fn next_seq(&self) -> u64 {
        self.tree.size() + 1
    }

    /// Writes the start of the next line.
    pub fn begin(&self, record: Record, out: &mut Vec<u8>) {
        let _ = write!(out, r#"{{"seq":{},"type":"{}""#, self.next_seq(), record.name());
    }

    /// Adds the line that starts with `body`, and returns the bytes that end it.
    pub fn seal(&mut self, body: &[u8]) -> [u8; ENDING.len()] {
        // Both hashes start with the body, so it is hashed once.
        let hasher = leaf_hasher(body);
        let chain = hasher.clone().chain_update(self.last_leaf).finalize();
        let mut ending = ENDING;
        let _ = hex::encode_to_slice(&chain[..8], &mut ending[10..26]);
        self.last_leaf = hasher.chain_update(ending).finalize().into();
        self.tree.push(self.last_leaf);
        ending
    }

    /// Adds a line that was read, and says whether its chain hash is right.
    pub fn accept(&mut self, line: &[u8]) -> bool {
        line.split_last_chunk().is_some_and(|(body, ending)| self.seal(body) == *ending)
    }
}

/// The `type` of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    Call,
    Checkpoint,
    Intent,
    Outcome,
    Counts,
    Policy,
    Follows,
    Open,
    Close,
}

impl Record {
    /// The number and type at the start of `line`, read without parsing the rest.
    pub fn of(line: &[u8]) -> Option<(u64, Self)> {
        use Record::*;
        let rest = line.strip_prefix(br#"{"seq":"#)?;
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let name = rest.strip_prefix(br#","type":""#)?.split(|&byte| byte == b'"').next()?;
        let mut all = [Call, Checkpoint, Intent, Outcome, Counts, Policy, Follows, Open, Close].into_iter();
        Some((
            str::from_utf8(digits).ok()?.parse().ok()?,
            all.find(|record| record.name().as_bytes() == name)?,
        ))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Checkpoint => "checkpoint",
            Self::Intent => "intent",
            Self::Outcome => "outcome",
            Self::Counts => "counts",
            Self::Policy => "policy",
            Self::Follows => "follows",
            Self::Open => "open",
            Self::Close => "close",
        }
    }
}

/// The longest line, with its line feed. It bounds the memory of every reader.
pub const LONGEST_LINE: usize = 16 << 20;

/// How every line ends, but for the digits.
pub const ENDING: [u8; 28] = *br#","chain":"0000000000000000"}"#;
