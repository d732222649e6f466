//! What can go wrong. A log that does not verify is a [`crate::Status`], not an error.

use std::io;
use std::path::{Path, PathBuf};

/// The result of this crate's operations.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to write or read receipts or keys. Each message is whole: it includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    /// A file or variable does not hold what it should.
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: String },
    /// The record would be longer than readers accept.
    #[error("the receipt would be longer than 16 MiB")]
    TooLong,
    /// The log takes no more records.
    #[error("the run has ended and its receipts are closed")]
    Closed,
}

impl Error {
    /// For `map_err`: names the file and what was being done to it.
    pub(crate) fn file<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::File { action, path: path.to_owned(), cause: cause.into() }
    }

    pub(crate) fn invalid(path: &Path, problem: impl ToString) -> Self {
        Self::Invalid { place: path.display().to_string(), problem: problem.to_string() }
    }
}
