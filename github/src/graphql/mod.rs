//! GraphQL: blocked, or scoped to what the agent's rules admit over REST.
//!
//! A document is resolved and checked against the allow-list in `data/graphql.txt`. Its fields become
//! actions, its mutations the REST writes that they equal, and it is sent as it was understood.

mod allowed;
mod document;
mod input;
mod nodes;
mod parse;
mod reads;
mod reply;
mod simulate;
#[cfg(test)]
mod tests;
mod translate;
mod values;
mod writes;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use document::{Document, Field};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, IF_RANGE, RANGE, USER_AGENT};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Response};
use nodes::Nodes;
pub(crate) use nodes::Simulated;
use reads::Reads;
use sandbox_common::text::shorten;
use sandbox_policies::call::{Action, Body, Call, Facts, Place, Protocol, Reason, Refusal, Request};
use sandbox_policies::judge::Permit;
use sandbox_policies::{Graphql, InForce, Operation, Secrets};
use sandbox_receipts::Outcome;
use serde_json::Value;
pub use simulate::{NewIds, simulate};

use crate::reply::unreadable;
use crate::{Api, Framing, Service, Session, Unread, git, rest};

/// The REST calls that a GraphQL call's mutations equal, in order. Each has a [`rest::Input`] among its
/// notes. They are for showing to a person, and are never sent.
pub fn equivalents(call: &Call) -> &[Call] {
    Plan::of(call).map_or(&[], |plan| &plan.equivalents)
}

/// What a call will do. It is among the call's notes.
struct Plan {
    document: Document,
    nodes: Nodes,
    equivalents: Vec<Call>,
}

impl Plan {
    fn of(call: &Call) -> Option<&Self> {
        call.notes.get::<Arc<Self>>().map(Arc::as_ref)
    }
}

pub(crate) fn read(session: &Session, policy: &InForce, mut request: Request) -> Result<Call, Box<Unread>> {
    let framing = framing(&request.headers);
    let unread =
        |refusal| Box::new(Unread { refusal, framing: framing.clone(), operation: None, repository: None });
    let document = receive(session, policy, &mut request).map_err(unread)?;
    let mut call = Call::new(request, Protocol::Graphql, Vec::new());
    call.secrets = rest::scan_json(&session.scanner, &document.body());
    if document.is_mutation || !ids(&document).is_empty() {
        // Until `prepare` has found where it acts, it might be anywhere.
        let first = document.roots.iter().find_map(|root| root.rule.operations.first());
        call.actions.push(Action::new(*first.unwrap_or(&reads::REPOSITORY), Place::Owner("*".into())));
        call.notes.insert(document);
    } else {
        plan_query(policy, &mut call, document, Nodes::default()).map_err(unread)?;
    }
    Ok(call)
}

fn receive(session: &Session, policy: &InForce, request: &mut Request) -> Result<Document, Refusal> {
    if policy.agents().any(|agent| agent.graphql != Graphql::Scoped) {
        let message = "GraphQL is blocked. Use the REST API, for example `gh api repos/OWNER/REPO/issues`. \
                       To use the gh commands that need GraphQL, the operator can set `graphql = \"scoped\"`.";
        return Err(Refusal::new(Reason::Graphql, message).with_flag("--graphql", "scoped"));
    }
    let (host, path) = session.hosts().address(Service::Graphql);
    let is_plain = request.method == Method::POST && request.host == host && request.path_and_query == path;
    if !is_plain || request.headers.contains_key(CONTENT_ENCODING) {
        let message =
            format!("Send GraphQL as an uncompressed POST to {path}, with nothing after that in the URL.");
        return Err(Refusal::new(Reason::Graphql, message));
    }
    let headers = &mut request.headers;
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.remove(RANGE);
    headers.remove(IF_RANGE);
    crate::reply::accept_only_gzip(headers);
    parse::parse(&rest::json::parse(request.body.in_memory().unwrap_or_default())?)
}

/// Looks up the ids that a document names, and only then knows its actions.
pub(crate) async fn prepare(
    session: &Session,
    policy: &InForce,
    call: &mut Call,
    api: Api<'_>,
) -> Result<(), Refusal> {
    let Some(mut document) = call.notes.remove::<Document>() else { return Ok(()) };
    let with_teams = document.roots.iter().any(|root| root.name.starts_with("requestReviews"));
    let nodes = Nodes::look_up(session, policy, ids(&document), with_teams, api).await?;
    if !document.is_mutation {
        return plan_query(policy, call, document, nodes);
    }

    let allows_secrets = policy.agents().all(|agent| agent.secrets == Secrets::Allow);
    let (mut equivalents, mut reads) = (Vec::new(), Reads::new(policy));
    for root in &mut document.roots {
        // A look-up must not carry to GitHub what the call itself may not.
        let may_send = call.secrets.iter().all(|finding| !finding.is_real_credential && allows_secrets);
        writes::complete(policy, root, &nodes, may_send.then_some(api)).await?;
        let Some(mutation) = writes::mutation(root, &nodes) else { continue };
        let (place, found) = (Place::Repository(mutation.repository()?), mutation.writes()?);
        if equivalents.len() + found.len() > MOST_WRITES {
            return Err(parse::too_large(format_args!("makes more than {MOST_WRITES} changes")));
        }
        // gh sends updates that hold only an id. They are answered here, so that nobody is asked about them.
        let answer = found.is_empty().then(|| simulate::payload(root, &mutation, None));
        for write in found {
            // One finding is enough to refuse, so what later files held before is not looked up.
            let may_ask = call.secrets.is_empty() && policy.covers(&write.repository);
            let parent = mutation.input["expectedHeadOid"].as_str().filter(|_| may_ask);
            let moved = mutation.target().is_null().then(|| git::present_name(&write.repository));
            let mut equivalent = writes::as_call(session, write)?;
            equivalent.actions[0].effects.extend(moved);
            call.secrets.extend(writes::secrets_in_file(session, &equivalent, parent, api).await?);
            equivalents.push(equivalent);
        }
        if answer.is_some() {
            reads.need(&[reads::REPOSITORY], &place);
        }
        // The result can show any object that the input names.
        let others = input_ids(root).into_iter().filter_map(|id| nodes::home(nodes.get(&id.into())));
        for place in others.map(Place::Repository).chain([place]) {
            reads.children(root, &place)?;
        }
        root.answer = answer;
    }
    call.actions = equivalents.iter().flat_map(|call| call.actions.clone()).chain(reads.actions).collect();
    writes::require_independent(&call.actions)?;
    conclude(call, Plan { document, nodes, equivalents });
    Ok(())
}

fn plan_query(
    policy: &InForce,
    call: &mut Call,
    mut document: Document,
    nodes: Nodes,
) -> Result<(), Refusal> {
    let mut reads = Reads::new(policy);
    document.roots.iter_mut().try_for_each(|root| reads.root(root, &nodes))?;
    call.actions = reads.actions;
    conclude(call, Plan { document, nodes, equivalents: Vec::new() });
    Ok(())
}

fn conclude(call: &mut Call, plan: Plan) {
    // Only `{ __typename }` and its like do nothing at all.
    call.actions.extend(call.actions.is_empty().then(|| Action::new(API_ROOT, Place::Account)));
    call.request.body = Body::from(&plan.document.body());
    call.notes.insert(Arc::new(plan));
}

/// The ids that decide where a document acts. Deeper in a query, an id is only a filter.
fn ids(document: &Document) -> BTreeSet<&str> {
    document.roots.iter().flat_map(input_ids).collect()
}

fn input_ids(root: &Field) -> Vec<&str> {
    root.arguments.iter().flat_map(|argument| values::ids(&argument.value, argument.ty)).collect()
}

pub(crate) fn framing(headers: &HeaderMap) -> Framing {
    let is_gh = headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"GitHub CLI"));
    Framing::Graphql { is_gh }
}

pub(crate) fn filter(
    session: &Session,
    policy: &InForce,
    permit: &Permit,
    head: &Parts,
    body: Bytes,
) -> Result<Bytes, Refusal> {
    let plan = Plan::of(permit.call()).ok_or_else(unreadable)?;
    let mut reply = match serde_json::from_slice::<Value>(&body) {
        Ok(reply @ Value::Object(_)) => reply,
        _ if head.status.is_success() => return Err(unreadable()),
        _ => return Ok(session.scanner.without_credentials(body)),
    };
    if let Some(data) = reply.get_mut("data") {
        reply::confine(policy, &plan.document, data)?;
    }
    Ok(session.scanner.without_credentials(reply.to_string().into()))
}

pub(crate) fn outcome(permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let error = reply["errors"][0]["message"].as_str().map(|message| shorten(message, 500).into_owned());
    let base = if error.is_some() {
        Outcome { error, ..Outcome::default() }
    } else {
        rest::outcome(permit, facts, response)
    };
    let named = |name| first(&Plan::of(permit.call())?.document.roots, &reply["data"], name);
    let url = named("url").and_then(Value::as_str).map(String::from);
    Outcome { url, number: named("number").and_then(Value::as_u64), ..base }
}

/// The value of the outermost field of this name. Keys are the agent's aliases, and prove nothing.
fn first<'a>(fields: &[document::Field], object: &'a Value, name: &str) -> Option<&'a Value> {
    let is_only = |field: &&document::Field| {
        fields.iter().all(|other| other.key != field.key || other.name == field.name)
    };
    let mut present =
        fields.iter().filter(is_only).filter_map(|field| Some((field, object.get(field.key.as_str())?)));
    let own = present.clone().find(|(field, _)| field.name == name).map(|(_, value)| value);
    own.or_else(|| present.find_map(|(field, value)| first(&field.children, value, name)))
}

fn unlisted(what: impl Display) -> Refusal {
    let message =
        format!("{what} is not supported in scoped GraphQL. Leave it out, or use the REST API (`gh api`).");
    Refusal::new(Reason::Graphql, message)
}

const API_ROOT: Operation = Operation::named("meta/root");
const MOST_WRITES: usize = 1000;
