//! The signed log of calls: keys, writing, verification and export.
//!
//! A [`Log`] appends JSON lines to a file. The lines are the leaves of a Merkle tree, and some of
//! them are checkpoints that sign its root. [`LogFile`] verifies such a file and reads its calls.
//! `docs/receipt-format.md` specifies the bytes.

#![forbid(unsafe_code)]

mod chain;
mod checkpoint;
mod entry;
mod error;
pub mod export;
mod keys;
mod merkle;
mod note;
mod opening;
mod read;
pub mod report;
mod write;

pub use entry::{Action, Decision, Entry, Kind, Outcome, RefUpdate};
pub use error::{Error, Result};
pub use keys::{Keys, SIGNING_KEY_VARIABLE, Trust};
pub use note::PublicKey;
pub use opening::{Ci, Header, Opening, ReceiptId, RunId, Summary};
pub use read::{
    Call, Calls, Fault, Follower, Irregularity, LogFile, Proof, Proven, Sequences, Status, Verification,
    find_logs, is_log,
};
pub use sandbox_common::text;
pub use write::{Intent, Log, default_folder, default_path};

/// The version of the format of logs and proofs.
const VERSION: u32 = 1;
