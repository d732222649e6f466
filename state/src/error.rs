//! Why the state cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use sandbox_policies::call::{Reason, Refusal};

use crate::Table;

/// Why the state cannot be used. Each message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}; check its permissions and the free space", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "the call counter {} is damaged or from another version; delete it, which resets this \
         agent's count and lifts any suspension",
        .0.display()
    )]
    Counter(PathBuf),
    #[error("the record {}/{key} is damaged or from another version ({cause}); delete it", table.name())]
    Record { table: Table, key: String, cause: serde_json::Error },
    #[error(
        "this host may only ask; to let it answer and administer, add the key that `sandbox keys public --current` \
         prints to `approvers` under [approvals], in the policy of every host"
    )]
    NotApprover,
    /// A failure that the store has described itself.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let message =
            format!("The sandbox's own state cannot be used, which the operator must mend: {error}.");
        Self::new(Reason::StateUnavailable, message)
    }
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}
