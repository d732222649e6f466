//! Who may ask, and who may answer.

use jiff::Timestamp;

/// Signs records, and knows whose signatures to believe. Its keys are never in the store, so being
/// able to write there is not enough to approve anything, or to change what a person is shown.
pub trait Notary: Send + Sync {
    fn sign(&self, purpose: Purpose, message: &[u8]) -> String;

    /// The present role of the key that made `signature` at `time`, if it has one.
    fn verify(&self, purpose: Purpose, message: &[u8], signature: &str, time: Timestamp) -> Option<Role>;

    /// The role of this host's own key.
    fn role(&self) -> Role;
}

/// What a key may do, the lesser first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It may ask for approval.
    Asker,
    /// It may also answer, issue credentials and lift suspensions.
    Approver,
}

/// What a signature is for, so that one kind cannot pass for another.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Approval,
    Credential,
    Resumption,
}

impl Purpose {
    /// The word that is signed with the message.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approval => "approval",
            Self::Credential => "credential",
            Self::Resumption => "resumption",
        }
    }
}

impl dyn Notary + '_ {
    pub(crate) fn require_approver(&self) -> Result<(), crate::Error> {
        if self.role() == Role::Approver { Ok(()) } else { Err(crate::Error::NotApprover) }
    }
}
