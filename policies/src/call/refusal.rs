//! Why a call does not go through.

use std::fmt;
use std::str::FromStr;

use http::HeaderMap;

use crate::{Operation, Rule};

/// A refusal, as the agent, the operator and the receipt learn of it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The kind of refusal.
    pub reason: Reason,
    /// Why, and what would be allowed, in whole sentences for a model. That it is the sandbox which
    /// refuses is added when the reply is made.
    pub message: String,
    /// The `deny` rule that decided, if one did.
    pub rule: Option<Rule>,
    /// The flag of `sandbox run` that would admit the call, such as `--allow issues/create`.
    pub flag: Option<String>,
    /// What only a few refusals have.
    pub details: Option<Box<Details>>,
}

/// The rare parts of a [`Refusal`].
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// The operation that was refused, if the call only implies it, as a push can imply a force push.
    pub implied: Option<Operation>,
    /// Headers for the reply, from GitHub's answer to a look-up that failed.
    pub headers: HeaderMap,
}

impl Refusal {
    /// A refusal that no rule decided and no flag would lift.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), rule: None, flag: None, details: None }
    }

    /// A request that cannot be read in exactly one way.
    pub fn malformed(message: impl Into<String>) -> Self {
        Self::new(Reason::Malformed, message)
    }

    /// Adds a flag that would admit the call. The value is quoted for a shell where it needs to be.
    pub fn with_flag(mut self, flag: &str, value: impl fmt::Display) -> Self {
        let value = value.to_string();
        let is_plain = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.:".contains(&byte));
        let quoted = if is_plain { value } else { format!("'{}'", value.replace('\'', r"'\''")) };
        let earlier = self.flag.map(|earlier| earlier + " ").unwrap_or_default();
        self.flag = Some(format!("{earlier}{flag} {quoted}"));
        self
    }
}

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// The kinds of refusal, as named in `x-sandbox-refusal` and in receipts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Reason {
            $($(#[$doc])* $variant,)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The reason's fixed name.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reasons! {
    /// No rule admits the call.
    NoRule = "no-rule",
    /// A `deny` rule matches, or the operation is never allowed.
    Denied = "denied",
    /// The ceiling forbids it, or cannot be read.
    Ceiling = "ceiling",
    /// The policy file is missing or invalid.
    PolicyUnreadable = "policy-unreadable",
    /// GraphQL is blocked, or the document leaves what can be scoped.
    Graphql = "graphql",
    /// The call carries a credential other than the agent's own.
    ForeignCredential = "foreign-credential",
    /// The host or port is not allowed.
    Host = "host",
    /// The repository is outside `repos`.
    Repository = "repository",
    /// The branch is outside `branches`.
    Branch = "branch",
    /// The call changes a file in `protected_files`.
    ProtectedFile = "protected-file",
    /// The issue or pull request is outside `issues`.
    Issue = "issue",
    /// The call holds a secret.
    Secret = "secret",
    /// The hourly cap, or one of `max_writes`, is used up.
    Cap = "cap",
    /// A person said no.
    ApprovalDenied = "approval-denied",
    /// Nobody has answered yet.
    ApprovalPending = "approval-pending",
    /// The agent is suspended.
    Suspended = "suspended",
    /// The request cannot be read in exactly one way.
    Malformed = "malformed",
    /// The request or its reply is past a size limit.
    TooLarge = "too-large",
    /// The sandbox has no room for the call just now.
    Busy = "busy",
    /// GitHub did not tell us something that the verdict depends on.
    FactUnavailable = "fact-unavailable",
    /// Counters or approvals cannot be reached.
    StateUnavailable = "state-unavailable",
    /// The receipt cannot be written.
    ReceiptsUnwritable = "receipts-unwritable",
    /// A write may or may not have reached GitHub. The only reason with status 409.
    OutcomeUnknown = "outcome-unknown",
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for Reason {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|reason| reason.as_str()).collect();
            format!("`{name}` is not a reason for refusal; they are: {}", names.join(", "))
        })
    }
}
