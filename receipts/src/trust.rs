//! What a reader trusts: host keys, each until its end, and roots that were pinned elsewhere.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use crate::PublicKey;

/// The host keys whose signatures a reader accepts.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    keys: Vec<PublicKey>,
    ends: HashMap<PublicKey, Timestamp>,
    /// Verifying a log says which of these roots it passes through.
    pub pinned_roots: Vec<String>,
}

/// A key, and when it was retired. As text it is the key, and then perhaps `until` and a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustedKey {
    pub key: PublicKey,
    pub until: Option<Timestamp>,
}

impl Trust {
    /// Every key, with its end.
    pub fn entries(&self) -> impl Iterator<Item = TrustedKey> {
        self.keys.iter().map(|key| TrustedKey { key: key.clone(), until: self.end_of(key) })
    }

    /// Every key, whenever it ends.
    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    /// Whether `key` counts for something that it signed at `time`.
    pub fn accepts(&self, key: &PublicKey, time: Timestamp) -> bool {
        self.keys.contains(key) && self.end_of(key).is_none_or(|until| time <= until)
    }

    /// When `key` was retired, if it is known and was.
    pub fn end_of(&self, key: &PublicKey) -> Option<Timestamp> {
        self.ends.get(key).copied()
    }
}

/// Of a key that is listed twice, the earlier end holds.
impl FromIterator<TrustedKey> for Trust {
    fn from_iter<I: IntoIterator<Item = TrustedKey>>(all: I) -> Self {
        let mut trust = Self::default();
        for TrustedKey { key, until } in all {
            if let Some(until) = until.into_iter().chain(trust.end_of(&key)).min() {
                trust.ends.insert(key.clone(), until);
            }
            if !trust.keys.contains(&key) {
                trust.keys.push(key);
            }
        }
        trust
    }
}

impl From<PublicKey> for TrustedKey {
    fn from(key: PublicKey) -> Self {
        Self { key, until: None }
    }
}

impl FromStr for TrustedKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut words = text.split_whitespace();
        let key = words.next().unwrap_or_default().parse()?;
        let until = match words.collect::<Vec<_>>()[..] {
            [] => Some(None),
            [word, time] if word.eq_ignore_ascii_case("until") => time.parse().ok().map(Some),
            _ => None,
        };
        Ok(Self { key, until: until.ok_or("only an end may follow a key, as in `until 2027-03-01T00:00Z`")? })
    }
}

impl fmt::Display for TrustedKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.key)?;
        self.until.map_or(Ok(()), |until| write!(formatter, " until {until:.3}"))
    }
}
