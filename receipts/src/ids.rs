//! What names a run, a receipt and a signed state of a log.

use std::fmt;

use jiff::Timestamp;
use sandbox_common::random;
use serde::{Deserialize, Serialize};

/// Names one run and its log: the UTC time of its start, and random bits. Ids sort by time as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId {
    started: Timestamp,
    suffix: [u8; 4],
}

impl RunId {
    /// The id of a run that starts now.
    pub fn generate() -> Self {
        Self { started: Timestamp::now(), suffix: random::bytes() }
    }

    /// The start that an id holds. For text that is no id, it is the end of time.
    pub fn start_of(id: &str) -> Timestamp {
        let parse = || {
            let (time, suffix) = id.rsplit_once('-')?;
            let second = Timestamp::strptime("%Y%m%d-%H%M%S %z", format!("{time} +0000")).ok()?;
            let milliseconds = u32::from_str_radix(suffix, 16).ok()? >> 22;
            Timestamp::from_millisecond(second.as_millisecond() + i64::from(milliseconds)).ok()
        };
        parse().unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix =
            self.started.subsec_millisecond().unsigned_abs() << 22 | u32::from_be_bytes(self.suffix) >> 10;
        write!(formatter, "{}-{suffix:08x}", self.started.strftime("%Y%m%d-%H%M%S"))
    }
}

/// Names one record, and prints as `RUN:SEQ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceiptId {
    pub run: RunId,
    /// The record's line in the log, from 1.
    pub seq: u64,
}

impl fmt::Display for ReceiptId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.run, self.seq)
    }
}

/// What a checkpoint signs. The last one of a closed log pins all of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub run: String,
    /// How many lines the root covers.
    pub size: u64,
    /// The root of the Merkle tree, in base64.
    pub root: String,
}
