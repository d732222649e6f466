//! The stages of a request: [`Parsed`] without GitHub's help, then [`Prepared`] for the judge.

use std::sync::Arc;

use sandbox_policies::Operation;
use sandbox_policies::call::{Call, Facts, Finding, Refusal, Request};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::base::framing::{Framing, Unread};
use crate::git::{Push, Step};
use crate::operation::input::Input;
use crate::{graphql, rest};

/// A request that has been read, as far as that needs no look-up. It cannot be judged yet.
pub struct Parsed(pub(crate) Form);

pub(crate) enum Form {
    /// A read over REST, a download or a signed URL.
    Plain(Call),
    RestWrite(Call, Box<rest::Write>),
    Git(Call, Step),
    Graphql(graphql::Unresolved),
}

/// A call that can be judged, with what reading it has found.
#[derive(Clone)]
pub struct Prepared {
    pub(crate) call: Arc<Call>,
    pub(crate) content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    Plain,
    RestWrite(Arc<Input>),
    Git(Step),
    Graphql(Arc<graphql::Plan>),
}

impl Parsed {
    /// The call so far. A GraphQL document is none until it is prepared.
    pub fn call(&self) -> Option<&Call> {
        match &self.0 {
            Form::Plain(call) | Form::RestWrite(call, _) | Form::Git(call, _) => Some(call),
            Form::Graphql(_) => None,
        }
    }

    /// The request, in canonical form.
    pub fn request(&self) -> &Request {
        match &self.0 {
            Form::Plain(call) | Form::RestWrite(call, _) | Form::Git(call, _) => &call.request,
            Form::Graphql(document) => &document.request,
        }
    }

    /// The operation that names it so far.
    pub fn operation(&self) -> Option<Operation> {
        match &self.0 {
            Form::Graphql(document) => document.operation(),
            _ => self.call()?.operation(),
        }
    }

    /// Whether it may change anything. A GraphQL mutation can turn out not to.
    pub fn is_write(&self) -> bool {
        self.call().map_or_else(|| self.operation().is_some_and(Operation::is_write), Call::is_write)
    }

    /// How its client expects to be refused.
    pub fn framing(&self) -> Framing {
        match &self.0 {
            Form::Git(_, step) => step.framing(),
            Form::Graphql(document) => Framing::graphql(&document.request.headers),
            _ => Framing::Json,
        }
    }

    /// A digest that is the same for two requests only if they are the same write. git packs the same
    /// commits differently each time, so a push counts by its ref commands, which name every object.
    pub fn fingerprint(&self, body_sha256: Option<[u8; 32]>) -> [u8; 32] {
        let Request { method, host, path_and_query, .. } = self.request();
        let body = match &self.0 {
            Form::Git(_, Step::Push(push)) => refs(push).to_string(),
            _ => body_sha256.map(hex::encode).unwrap_or_default(),
        };
        Sha256::digest(format!("{method} {host}{path_and_query}\n{body}")).into()
    }

    /// Makes a read one that GitHub answers for a token that cannot write.
    pub fn for_dry_run(&mut self) {
        if let Form::Git(call, step) = &mut self.0 {
            step.for_dry_run(&mut call.request);
        }
    }

    pub(crate) fn secrets(&mut self) -> &mut Vec<Finding> {
        match &mut self.0 {
            Form::Plain(call) | Form::RestWrite(call, _) | Form::Git(call, _) => &mut call.secrets,
            Form::Graphql(document) => &mut document.secrets,
        }
    }

    /// For `map_err`: a refusal, with what is known of this request.
    pub(crate) fn unread(&self, facts: &Facts) -> impl FnOnce(Refusal) -> Box<Unread> + use<> {
        let (framing, operation) = (self.framing(), self.operation());
        let repository = self.call().and_then(|call| call.repository(facts)).cloned();
        move |refusal| Box::new(Unread { refusal, framing, operation, repository })
    }
}

impl Prepared {
    /// What the judge is given.
    pub fn call(&self) -> &Arc<Call> {
        &self.call
    }

    /// Whether it is a call of Git LFS.
    pub fn is_lfs(&self) -> bool {
        matches!(self.content, Content::Git(Step::Lfs(_)))
    }

    /// The ids of the commits that a push sends, as many as a receipt has room for.
    pub fn commits(&self) -> Vec<String> {
        const RECORDED: usize = 200_000;
        let pack = self.push().and_then(|push| push.pushed.pack.as_ref());
        pack.iter().flat_map(|pack| pack.commits()).take(RECORDED).map(|id| id.to_string()).collect()
    }

    pub(crate) fn push(&self) -> Option<&Push> {
        if let Content::Git(Step::Push(push)) = &self.content { Some(push) } else { None }
    }
}

/// A push's ref commands.
pub(crate) fn refs(push: &Push) -> Value {
    push.commands.iter().map(|it| json!({ "ref": it.name.as_str(), "old": it.old, "new": it.new })).collect()
}
