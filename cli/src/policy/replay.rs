//! Puts a recorded call before the judge again. A receipt has no body, so files and secrets are not judged.

use std::sync::Arc;

use http::Method;
use sandbox_github::{HostKind, Hosts, Service};
use sandbox_host::SIGNING_HOST;
use sandbox_policies::call::{Action, Call, Effect, Facts, Place, Protocol, Reason, RefName, Request};
use sandbox_policies::judge::{HostRequest, HostVerdict, Verdict, judge, judge_host};
use sandbox_policies::{Graphql, InForce, Operation, Repository};
use sandbox_receipts as receipts;

/// What a recorded call was, in the terms of a policy.
pub enum Replay {
    /// A connection or a request to a host that is not GitHub's.
    Host(HostRequest),
    GitHub(Arc<Call>),
}

impl Replay {
    /// `None` for a look-up or a signature, and for a request that could not be read.
    pub fn of(recorded: &receipts::Call, hosts: &Hosts) -> Option<Self> {
        if recorded.kind == receipts::Kind::Lookup || recorded.host == SIGNING_HOST {
            return None;
        }
        if !matches!(hosts.classify(&recorded.host), HostKind::Served | HostKind::Unserved)
            && recorded.operation.is_none()
        {
            let method = recorded.method.parse().unwrap_or(Method::CONNECT);
            return Some(Self::Host(HostRequest::plain(
                &recorded.host,
                recorded.port.unwrap_or(443),
                method,
            )));
        }
        let request = Request {
            method: recorded.method.parse().ok()?,
            host: recorded.host.clone(),
            path_and_query: recorded.path.parse().ok()?,
            headers: Default::default(),
            body: Default::default(),
        };
        let (protocol, path) = match hosts.locate(&request.host, request.path_and_query.path()) {
            Some((Service::Api | Service::Uploads, path)) => (Protocol::Rest, Some(path.to_owned())),
            Some((Service::Graphql, _)) => (Protocol::Graphql, None),
            _ => (Protocol::Web, None),
        };
        let only = [receipts::Action {
            operation: recorded.operation.clone().unwrap_or_default(),
            repository: recorded.repository.clone(),
            ..receipts::Action::default()
        }];
        let actions = if recorded.actions.is_empty() { &only[..] } else { &recorded.actions };
        let actions: Vec<_> = actions.iter().map(|it| action(it, recorded.write)).collect();
        let is_known = path.is_some()
            || protocol == Protocol::Graphql
            || actions.iter().all(|it| it.operation.is_some());
        is_known.then(|| Self::GitHub(Arc::new(Call { path, ..Call::new(request, protocol, actions) })))
    }

    /// Whether the call would have to ask, or why it would be refused.
    pub fn judge(&self, policy: &InForce) -> Result<Asks, Reason> {
        match self {
            Self::Host(request) if policy.host_rule(&request.host, request.port).is_some() => Ok(Asks::No),
            Self::Host(request) => match judge_host(policy, request.clone(), |_| Vec::new(), None) {
                HostVerdict::Refuse(refusal) => Err(refusal.reason),
                HostVerdict::Ask(_) => Ok(Asks::Yes),
                HostVerdict::Permit(_) => Ok(Asks::No),
            },
            Self::GitHub(call)
                if call.protocol == Protocol::Graphql && policy.current.graphql == Graphql::Block =>
            {
                Err(Reason::Graphql)
            }
            // A query about the schema or the viewer, or one that was blocked before it was read.
            Self::GitHub(call) if call.protocol == Protocol::Graphql && call.operation().is_none() => {
                Ok(Asks::No)
            }
            Self::GitHub(call) => match judge(policy, call, &Facts::default(), None) {
                Verdict::Refuse(refusal) => Err(refusal.reason),
                Verdict::Need(_) => Err(Reason::FactUnavailable),
                Verdict::Ask(_) => Ok(Asks::Yes),
                Verdict::Permit(_) => Ok(Asks::No),
            },
        }
    }
}

/// Whether an admitted call needs an approval.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asks {
    Yes,
    No,
}

fn action(recorded: &receipts::Action, is_write: bool) -> Action {
    let operation = Operation::find(&recorded.operation);
    let place =
        recorded.repository.as_deref().and_then(Repository::parse).map_or(Place::Account, Place::Repository);
    let branches =
        recorded.refs.iter().filter_map(|name| RefName::branch(name.strip_prefix("refs/heads/")?).ok());
    Action {
        operation,
        part_of: recorded.part_of.as_deref().and_then(Operation::find),
        is_write: is_write && operation.is_some_and(Operation::is_write),
        effects: branches.map(|branch| Effect::Commit { branch, paths: Vec::new() }).collect(),
        ..Action::uncatalogued(place)
    }
}
