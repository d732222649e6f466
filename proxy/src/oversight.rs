//! Who decides on the writes that the policy does not let through by itself.

use std::sync::Arc;

use sandbox_approvals::Inbox;

use crate::dry_run::DryRun;
use crate::retries::Retries;

/// Who may clear a write, and whether it is then sent. By default there is nobody.
#[derive(Default)]
pub struct Oversight {
    pub(crate) approver: Approver,
    pub(crate) dry_run: Option<DryRun>,
    pub(crate) retries: Retries,
}

#[derive(Default)]
pub(crate) enum Approver {
    #[default]
    Nobody,
    Inbox(Arc<Inbox>),
    /// This person has seen every write beforehand.
    Reviewer(String),
}

impl Oversight {
    /// Writes ask at `inbox`. With a `dry_run`, they go there instead, and nobody is asked.
    pub fn new(inbox: Inbox, dry_run: Option<DryRun>) -> Self {
        Self { approver: Approver::Inbox(Arc::new(inbox)), dry_run, ..Self::default() }
    }

    /// For writes that `person` has seen and approved already.
    pub fn approved_by(person: String) -> Self {
        Self { approver: Approver::Reviewer(person), ..Self::default() }
    }

    /// Where writes ask.
    pub fn inbox(&self) -> Option<&Arc<Inbox>> {
        if let Approver::Inbox(inbox) = &self.approver { Some(inbox) } else { None }
    }

    /// Where writes go in place of GitHub.
    pub fn dry_run(&self) -> Option<&DryRun> {
        self.dry_run.as_ref()
    }
}
