//! The way from a request to a call that can be judged.

use std::path::PathBuf;

use http::Method;
use http::request::Parts;
use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Call, Fact, Facts, Need, Protocol, Reason, Refusal, Request};
use sandbox_policies::{InForce, Operation, Repository};

use crate::git::pack::Workshop;
use crate::{Api, Framing, Hosts, Service, downloads, git, graphql, head, history, rest};

/// What one agent's run has learnt of GitHub.
pub struct Session {
    hosts: Hosts,
    pub(crate) scanner: Scanner,
    pub(crate) signed: downloads::SignedUrls,
    pub(crate) rest: rest::Memory,
    pub(crate) history: history::Memory,
    pub(crate) simulated_nodes: graphql::Simulated,
    pub(crate) workshop: Workshop,
}

/// How to receive a request's body, and the most bytes that it may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    /// Into memory.
    Buffer(u64),
    /// Onto disk.
    Spool(u64),
}

/// A request that could not be read into a call, with what is known of it for its receipt.
#[derive(Debug)]
pub struct Unread {
    /// Why not.
    pub refusal: Refusal,
    /// How to say so.
    pub framing: Framing,
    /// The operation, if reading got that far.
    pub operation: Option<Operation>,
    /// The repository, if reading got that far.
    pub repository: Option<Repository>,
}

impl From<Refusal> for Box<Unread> {
    fn from(refusal: Refusal) -> Self {
        Self::new(Unread { refusal, framing: Framing::Json, operation: None, repository: None })
    }
}

impl Session {
    /// A session that has learnt nothing yet.
    pub fn new(hosts: Hosts) -> Self {
        Self {
            hosts,
            scanner: Scanner::default(),
            signed: Default::default(),
            rest: Default::default(),
            history: Default::default(),
            simulated_nodes: Default::default(),
            workshop: Workshop::new(std::env::temp_dir()),
        }
    }

    /// The same session, unpacking pushes in `folder` and not in the temporary one.
    pub fn spooling_in(self, folder: PathBuf) -> Self {
        Self { workshop: Workshop::new(folder), ..self }
    }

    /// GitHub's hosts.
    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    /// The scanner that knows this run's real credentials.
    pub fn scanner(&self) -> &Scanner {
        &self.scanner
    }

    /// Notes a real credential: it may not be sent to GitHub, and is taken out of replies.
    pub fn add_credential(&self, value: &str) {
        self.scanner.add_credential(value);
    }

    /// Whether GitHub has handed out a signed URL on this host.
    pub fn expects_host(&self, name: &str) -> bool {
        self.signed.expects_host(name)
    }

    /// Whether the agent asks what it may do.
    pub fn is_summary(&self, host: &str, head: &Parts) -> bool {
        head.method == Method::GET
            && self.hosts.locate(host, head.uri.path()) == Some((Service::Api, "/_sandbox"))
    }

    /// How to refuse a request that has not been read.
    pub fn framing(&self, host: &str, head: &Parts) -> Framing {
        match self.hosts.locate(host, head.uri.path()) {
            Some((Service::Web, path)) if git::recognises(path) && !path.contains("/info/lfs/") => {
                Framing::Text
            }
            Some((Service::Graphql, _)) => graphql::framing(&head.headers),
            _ => Framing::Json,
        }
    }

    /// How to receive the body of a request to `host`.
    pub fn intake(&self, host: &str, head: &Parts) -> Intake {
        match self.hosts.locate(host, head.uri.path()) {
            Some((Service::Api, _)) => Intake::Buffer(rest::BODY_LIMIT),
            Some((Service::Graphql, _)) => Intake::Buffer(rest::BODY_LIMIT),
            Some((Service::Uploads, _)) => Intake::Spool(rest::UPLOAD_LIMIT),
            Some((Service::Web, path)) if git::recognises(path) => git::intake(path),
            _ => downloads::intake(&head.method),
        }
    }

    /// Reads a request, which has no credential any more. With a large body this takes a while.
    pub fn read(&self, policy: &InForce, mut request: Request) -> Result<Call, Box<Unread>> {
        if self.signed.recognises(&request) {
            return Ok(downloads::read_signed(self, request)?);
        }
        let checked = head::check(&mut request);
        let mut findings = Vec::new();
        head::scan_address(&self.scanner, &request, &mut findings);
        head::scan_headers(&self.scanner, &request, &mut findings);
        // GraphQL is refused as such, whatever else is wrong with the request.
        let mut call = self.read_by_service(policy, request)?;
        if let Err(refusal) = checked {
            let (operation, repository) = (call.operation(), call.repository(&Facts::default()).cloned());
            return Err(Box::new(Unread { refusal, framing: Framing::of(&call), operation, repository }));
        }
        call.secrets.append(&mut findings);
        Ok(call)
    }

    fn read_by_service(&self, policy: &InForce, request: Request) -> Result<Call, Box<Unread>> {
        let target = request.path_and_query.clone();
        match self.hosts.locate(&request.host, target.path()) {
            Some((service, _)) if rest::is_graphql(service, target.path()) => {
                graphql::read(self, policy, request)
            }
            Some((service @ (Service::Api | Service::Uploads), path)) => {
                rest::read(self, policy, service, path, request)
            }
            Some((Service::Web, path)) if git::recognises(path) => git::read(self, policy, path, request),
            Some((service, path)) => Ok(downloads::read(service, path, request)?),
            None => {
                let message =
                    format!("On {}, only the signed URLs that GitHub hands out can be used.", request.host);
                Err(Refusal::new(Reason::Host, message).into())
            }
        }
    }

    /// Finishes the parts of reading that need a look-up. What it learns stays in `facts`, for the judge.
    pub async fn prepare(
        &self,
        policy: &InForce,
        call: &mut Call,
        facts: &mut Facts,
        api: Api<'_>,
    ) -> Result<(), Refusal> {
        match call.protocol {
            Protocol::Rest if call.is_write() => {
                Box::pin(rest::prepare(self, policy, call, facts, api)).await
            }
            Protocol::Graphql => Box::pin(graphql::prepare(self, policy, call, api)).await,
            _ => Ok(()),
        }
    }

    /// Answers one of the judge's questions about `call`.
    pub async fn resolve(
        &self,
        policy: &InForce,
        call: &Call,
        need: &Need,
        api: Api<'_>,
    ) -> Result<Fact, Refusal> {
        Ok(match need {
            Need::Repository(id) => Fact::Repository(rest::facts::repository(self, id, api).await?),
            Need::PullRequest(repository, number) => {
                Fact::PullRequest(rest::facts::pull_request(repository, *number, api).await?)
            }
            Need::Commit(repository, revision) => {
                Fact::Commit(rest::facts::commit(repository, revision, api).await?)
            }
            Need::History(ref_move) => {
                Fact::History(Box::pin(history::resolve(self, policy, call, ref_move, api)).await?)
            }
        })
    }
}
