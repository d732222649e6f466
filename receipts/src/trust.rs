//! What a reader trusts: host keys, each until its end, and roots that were pinned elsewhere.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jiff::Timestamp;

use crate::keys::{own_keys, read_keys};
use crate::{Error, PublicKey, Result};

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
    /// The keys in `files`, one a line. With no files, this host's own.
    pub fn load(files: &[PathBuf], state: &Path) -> Result<Self> {
        if files.is_empty() {
            return Self::host(state);
        }
        let mut keys: Vec<TrustedKey> = Vec::new();
        for file in files {
            let found = read_keys(file)?;
            if found.is_empty() {
                return Err(Error::invalid(file, "no key in it; save the output of `sandbox keys public`"));
            }
            keys.extend(found);
        }
        Ok(keys.into_iter().collect())
    }

    /// This host's keys, the current one first. Unlike [`crate::Keys::open`], it creates nothing.
    pub fn host(state: &Path) -> Result<Self> {
        Ok(own_keys(state)?.into_iter().collect())
    }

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

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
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
