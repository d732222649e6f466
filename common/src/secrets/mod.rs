//! Finds keys, and the run's own credentials, in what an agent sends.

mod passwords;
mod patterns;
mod scan;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::{self, Read};

use bytes::Bytes;
pub use passwords::is_credential_name;
use patterns::{Found, Patterns};
pub use scan::{Finding, Hit, Scan, added};

/// Knows the shapes of well-known keys, and the real credentials of one run.
#[derive(Default)]
pub struct Scanner {
    patterns: Patterns,
}

impl Scanner {
    /// Notes a real credential. One so short that it would turn up in ordinary text is ignored.
    pub fn add_credential(&self, value: &str) {
        self.patterns.add_credential(value);
    }

    /// The secrets in `text`. `place` names it for the agent: "the field `body`".
    pub fn scan(&self, text: &[u8], place: &str) -> Vec<Finding> {
        self.report(&self.hits(text), place)
    }

    /// The secrets in `new` that `old` did not hold, and any real credential.
    pub fn scan_edit(&self, new: &[u8], old: &[u8], place: &str) -> Vec<Finding> {
        self.report(added(&self.hits(new), &self.hits(old)), place)
    }

    /// [`scan`](Self::scan), in constant memory.
    pub fn scan_reader(&self, mut reader: impl Read, place: &str) -> io::Result<Vec<Finding>> {
        let mut scan = self.begin();
        io::copy(&mut reader, &mut scan)?;
        Ok(self.report(&scan.finish(), place))
    }

    /// `text` with a mark in place of each secret.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match blank(text.as_bytes(), &self.patterns.find(text.as_bytes())) {
            Some(redacted) => String::from_utf8_lossy(&redacted).into_owned().into(),
            None => text.into(),
        }
    }

    /// `body` with a mark in place of each of the run's real credentials.
    pub fn without_credentials(&self, body: Bytes) -> Bytes {
        let mut found = self.patterns.find_credentials(&body);
        found.sort_by_key(|found| found.range.start);
        blank(&body, &found).map_or(body, Bytes::from)
    }

    pub fn hits(&self, text: &[u8]) -> Vec<Hit> {
        // Every call's URL and headers come through here, and need none of a scan's buffers.
        if text.len() < 1024 && text.is_ascii() && self.patterns.find(text).is_empty() {
            return Vec::new();
        }
        let mut scan = self.begin();
        scan.update(text);
        scan.finish()
    }

    /// Starts a scan of something that comes piece by piece.
    pub fn begin(&self) -> Scan<'_> {
        Scan::new(&self.patterns)
    }

    /// The first few hits, real credentials before the others.
    pub fn report<'a>(&self, hits: impl IntoIterator<Item = &'a Hit>, place: &str) -> Vec<Finding> {
        let mut hits: Vec<_> = hits.into_iter().collect();
        hits.sort_by_key(|hit| !hit.is_real_credential);
        let finding = |hit: &Hit| {
            let place = self.redact(place);
            hit.finding(if hit.line > 1 { format!("{place}, line {}", hit.line) } else { place.into_owned() })
        };
        hits.into_iter().take(MOST_FINDINGS).map(finding).collect()
    }
}

/// `text` with the mark in place of what was `found`, which is in order, or `None` if nothing was.
fn blank(text: &[u8], found: &[Found]) -> Option<Vec<u8>> {
    found.first()?;
    let (mut blanked, mut copied) = (Vec::with_capacity(text.len()), 0);
    for Found { range, .. } in found {
        if range.start >= copied {
            blanked.extend_from_slice(&text[copied..range.start]);
            blanked.extend_from_slice(MARK);
        }
        copied = copied.max(range.end);
    }
    blanked.extend_from_slice(&text[copied..]);
    Some(blanked)
}

const MARK: &[u8] = b"[redacted]";
const MOST_FINDINGS: usize = 16;
