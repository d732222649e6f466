//! Scanning something of any size, piece by piece.

use std::collections::HashSet;
use std::io::{self, Write};

use sha2::{Digest, Sha256};

use super::patterns::Patterns;
use super::shapes::REACH;

/// A secret in something that the agent wants to send. It never holds the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What it is, with its article: "an AWS access key".
    pub kind: &'static str,
    /// Where it is: "src/config.py, line 3", "the field `body`".
    pub place: String,
    /// One of the run's own credentials, which `secrets = "allow"` does not let through.
    pub is_real_credential: bool,
}

/// One secret in one text. It never holds the value.
#[derive(Clone, Debug)]
pub struct Hit {
    kind: &'static str,
    pub(super) line: u64,
    pub(super) is_real_credential: bool,
    /// Tells the same secret in another version of the text. `None` stands for all those past the limit.
    fingerprint: Option<[u8; 16]>,
}

impl Hit {
    pub fn finding(&self, place: String) -> Finding {
        Finding { kind: self.kind, place, is_real_credential: self.is_real_credential }
    }
}

/// The hits of `new` that none of `old` accounts for. A real credential is never accounted for.
pub fn added<'a>(new: &'a [Hit], old: &[Hit]) -> impl Iterator<Item = &'a Hit> + use<'a> {
    let held: HashSet<_> = old.iter().filter_map(|hit| hit.fingerprint).collect();
    new.iter()
        .filter(move |hit| hit.is_real_credential || hit.fingerprint.is_none_or(|it| !held.contains(&it)))
}

/// A scan in progress. Write the text to it.
pub struct Scan<'a> {
    patterns: &'a Patterns,
    window: Vec<u8>,
    /// How much of the window's start has been scanned, and is there only to show what precedes a key.
    behind: usize,
    /// The line on which the unscanned part starts.
    line: u64,
    is_utf16: Option<bool>,
    hits: Vec<Hit>,
    seen: HashSet<Option<[u8; 16]>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(patterns: &'a Patterns) -> Self {
        let (window, hits, seen) = Default::default();
        Self { patterns, window, behind: 0, line: 1, is_utf16: None, hits, seen }
    }

    pub fn update(&mut self, text: &[u8]) {
        for piece in text.chunks(WINDOW) {
            self.window.extend_from_slice(piece);
            if self.window.len() >= WINDOW {
                self.advance(REACH);
            }
        }
    }

    pub fn finish(mut self) -> Vec<Hit> {
        self.advance(0);
        self.hits
    }

    /// Scans for secrets that start before the window's last `ahead` bytes.
    fn advance(&mut self, ahead: usize) {
        let is_marked = matches!(self.window[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        if *self.is_utf16.get_or_insert(is_marked) {
            self.window.retain(|&byte| byte != 0);
        }
        let end = self.window.len().saturating_sub(ahead).max(self.behind);
        let mut counted = self.behind;
        for found in self.patterns.find(&self.window) {
            if !(self.behind..end).contains(&found.range.start) {
                continue;
            }
            self.line += newlines(&self.window[counted..found.range.start]);
            counted = found.range.start;
            let is_kept = self.hits.len() < MOST_HITS || found.is_real_credential;
            let fingerprint = is_kept.then(|| fingerprint(&self.window[found.range]));
            if self.seen.insert(fingerprint) {
                let (kind, is_real_credential) = (found.kind, found.is_real_credential);
                self.hits.push(Hit { kind, line: self.line, is_real_credential, fingerprint });
            }
        }
        self.line += newlines(&self.window[counted..end]);
        self.behind = end.min(BEHIND);
        self.window.drain(..end - self.behind);
    }
}

impl Write for Scan<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.update(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// A private key stays the same key when its indentation or line endings change.
fn fingerprint(secret: &[u8]) -> [u8; 16] {
    let solid: Vec<u8> = secret.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let digest = Sha256::digest(solid);
    std::array::from_fn(|index| digest[index])
}

pub(super) const WINDOW: usize = 128 << 10;
const BEHIND: usize = 3;
const MOST_HITS: usize = 10_000;
