//! The tables of a store.

/// A set of records with keys of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Requests for approval, with their answers.
    Approvals,
    /// A marker for each approval that has been used.
    Spent,
    /// A marker for each person who is watching for requests.
    Watchers,
    /// A marker for each client that waits for an answer.
    Held,
    /// Gateway credentials, by their hashes.
    Credentials,
    /// Who is merging or retargeting in a repository just now.
    Leases,
    /// How far each deferred write has got.
    Applied,
    /// In a shared store, suspensions with the signatures that lift them.
    Ledger,
    /// A marker for each agent whose processes are to end.
    Endings,
    /// What each agent of a gateway has read and written in the last day.
    Marks,
}

impl Table {
    /// The table's name in storage.
    pub fn name(self) -> &'static str {
        match self {
            Self::Approvals => "approvals",
            Self::Spent => "spent",
            Self::Watchers => "watchers",
            Self::Held => "held",
            Self::Credentials => "credentials",
            Self::Leases => "leases",
            Self::Marks => "marks",
            Self::Applied => "applied",
            Self::Ledger => "ledger",
            Self::Endings => "endings",
        }
    }
}
