//! What an agent asks for, in terms that do not depend on the protocol that carried it.
//!
//! A reader (REST, git or GraphQL) turns a request into a [`Call`]: the canonical [`Request`] and the
//! [`Action`]s that it implies. What the request does not say is a [`Need`], answered in [`Facts`].

mod action;
mod facts;
mod refs;
mod refusal;
mod request;
mod trail;

pub use action::{Action, Effect, IssueId, Pin, Place, RepositoryId, Tip};
pub use facts::{Fact, Facts, History, Need, PullRequest, RefMove, Visibility};
pub use refs::{RefName, is_object_id};
pub use refusal::{Reason, Refusal};
pub use request::{Body, Request, Spool};
pub use sandbox_common::secrets::Finding;
pub use trail::{Quota, Trail};

use crate::{Operation, Repository};

/// One canonical request and everything it would do. Its actions are admitted all or none.
#[derive(Clone, Debug)]
pub struct Call {
    /// What is sent if the call is admitted, apart from any [`Pin`].
    pub request: Request,
    /// How the call travels.
    pub protocol: Protocol,
    /// The path that path rules see: the canonical REST path without an Enterprise prefix or query.
    /// Without it, rules see each operation's own path.
    pub path: Option<String>,
    /// What the call does. The first action names the call in receipts; with none, it is refused.
    pub actions: Vec<Action>,
    /// Secrets found in the request.
    pub secrets: Vec<Finding>,
    /// Whether it goes to github.com while the token is for another GitHub. Only `public_reads` admits it.
    pub is_elsewhere: bool,
}

impl Call {
    /// A call with no path for path rules and no findings.
    pub fn new(request: Request, protocol: Protocol, actions: Vec<Action>) -> Self {
        Self { request, protocol, path: None, actions, secrets: Vec::new(), is_elsewhere: false }
    }

    /// Whether any action changes something.
    pub fn is_write(&self) -> bool {
        self.actions.iter().any(|action| action.is_write)
    }

    /// The operation that names the call.
    pub fn operation(&self) -> Option<Operation> {
        self.actions.first()?.operation
    }

    /// The repository that names the call, as far as `facts` tell.
    pub fn repository<'a>(&'a self, facts: &'a Facts) -> Option<&'a Repository> {
        facts.locate(&self.actions.first()?.place).ok()?
    }
}

/// How a call travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The REST API, uploads included.
    Rest,
    /// git and LFS over HTTPS.
    Git,
    /// A GraphQL document.
    Graphql,
    /// Raw files, archives and release assets, by their web addresses.
    Web,
    /// A signed URL that GitHub handed out. It never carries the token.
    Signed,
}
