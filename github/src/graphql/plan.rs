//! From a request to the actions of its document.

use std::collections::BTreeSet;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method};
use sandbox_policies::call::{Action, Body, Call, Finding, Place, Protocol, Reason, Refusal, Request};
use sandbox_policies::{Agent, Graphql, InForce, Operation, Secrets};

use super::document::{Document, Field};
use super::error::too_large;
use super::mutation::Mutation;
use super::nodes::{self, Nodes};
use super::reads::{self, Reads};
use super::{parse, translate, values, writes};
use crate::base::api::Api;
use crate::base::context::Context;
use crate::base::encoding::expect_filter;
use crate::base::hosts::Service;
use crate::base::{json, scan};
use crate::operation::effects::present_name;
use crate::operation::input::Input;

/// A document whose ids have not been looked up. Until they are, it might act anywhere.
pub(crate) struct Unresolved {
    pub(crate) request: Request,
    pub(crate) secrets: Vec<Finding>,
    document: Document,
}

/// What a document will do.
pub(crate) struct Plan {
    pub(super) document: Document,
    pub(super) nodes: Nodes,
    /// The REST calls that its mutations equal, in order. They are shown to a person, and never sent.
    pub(crate) equivalents: Vec<(Call, Input)>,
}

pub(crate) fn read(context: &Context, policy: &InForce, mut request: Request) -> Result<Unresolved, Refusal> {
    let document = receive(context, policy, &mut request)?;
    let secrets = scan::scan_json(&context.scanner, &document.body());
    Ok(Unresolved { request, secrets, document })
}

fn receive(context: &Context, policy: &InForce, request: &mut Request) -> Result<Document, Refusal> {
    let is_blocked = |agent: &Agent| agent.graphql != Graphql::Scoped;
    if policy.agents().any(is_blocked) {
        let message = "GraphQL is blocked. Use the REST API, for example `gh api repos/OWNER/REPO/issues`. \
                       To use the gh commands that need GraphQL, the operator can set `graphql = \"scoped\"`.";
        let refusal = Refusal::new(Reason::Graphql, message).with_flag("--graphql", "scoped");
        return Err(policy.blame(refusal, is_blocked));
    }
    let (host, path) = context.hosts.address(Service::Graphql);
    let is_plain = request.method == Method::POST && request.host == host && request.path_and_query == path;
    if !is_plain || request.headers.contains_key(CONTENT_ENCODING) {
        let message =
            format!("Send GraphQL as an uncompressed POST to {path}, with nothing after that in the URL.");
        return Err(Refusal::new(Reason::Graphql, message));
    }
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    expect_filter(&mut request.headers);
    parse::parse(&json::parse(request.body.in_memory().unwrap_or_default())?)
}

impl Unresolved {
    /// The operation of the first field that has one.
    pub(crate) fn operation(&self) -> Option<Operation> {
        self.document.roots.iter().find_map(|root| root.rule.operations.first().copied())
    }

    /// Looks up the ids that the document names, and only then knows its actions.
    pub(crate) async fn resolve(
        self,
        context: &Context,
        policy: &InForce,
        api: Api<'_>,
    ) -> Result<(Call, Plan), Refusal> {
        let Self { mut request, mut secrets, document } = self;
        let with_teams = document.roots.iter().any(|root| root.name.starts_with("requestReviews"));
        let nodes = Nodes::look_up(context, policy, ids(&document), with_teams, api).await?;
        let mut plan = Plan { document, nodes, equivalents: Vec::new() };
        let mut actions = if plan.document.is_mutation {
            plan_mutations(context, policy, &mut plan, &mut secrets, api).await?
        } else {
            let mut reads = Reads::new(policy);
            plan.document.roots.iter_mut().try_for_each(|root| reads.root(root, &plan.nodes))?;
            reads.actions
        };
        // Only `{ __typename }` and its like do nothing at all.
        actions.extend(actions.is_empty().then(|| Action::new(API_ROOT, Place::Account)));
        request.body = Body::from(&plan.document.body());
        Ok((Call { secrets, ..Call::new(request, Protocol::Graphql, actions) }, plan))
    }
}

async fn plan_mutations(
    context: &Context,
    policy: &InForce,
    Plan { document, nodes, equivalents }: &mut Plan,
    secrets: &mut Vec<Finding>,
    api: Api<'_>,
) -> Result<Vec<Action>, Refusal> {
    let allows_secrets = policy.agents().all(|agent| agent.secrets == Secrets::Allow);
    let mut reads = Reads::new(policy);
    for root in &mut document.roots {
        // A look-up must not carry to GitHub what the call itself may not.
        let may_send = secrets.iter().all(|finding| !finding.is_real_credential && allows_secrets);
        writes::complete(policy, root, nodes, may_send.then_some(api)).await?;
        let Some(mutation) = Mutation::of(root, nodes) else { continue };
        let (place, found) = (Place::Repository(mutation.repository()?), translate::writes(&mutation)?);
        if equivalents.len() + found.len() > MOST_WRITES {
            return Err(too_large(format_args!("makes more than {MOST_WRITES} changes")));
        }
        // gh sends updates that hold only an id. They are answered here, so that nobody is asked about them.
        let answer = found.is_empty().then(|| mutation.payload(root, None));
        for write in found {
            // One finding is enough to refuse, so what later files held before is not looked up.
            let may_ask = secrets.is_empty() && policy.covers(&write.repository);
            let parent = mutation.input["expectedHeadOid"].as_str().filter(|_| may_ask);
            let moved = mutation.target().is_null().then(|| present_name(&write.repository));
            let (mut call, input) = writes::as_call(context, write)?;
            call.actions[0].effects.extend(moved);
            let replaced = mutation.target()["body"].as_str().filter(|_| mutation.name.starts_with("update"));
            secrets.extend(writes::compare(context, &mut call, &input, replaced, parent, api).await?);
            equivalents.push((call, input));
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
    let actions: Vec<_> =
        equivalents.iter().flat_map(|(call, _)| call.actions.clone()).chain(reads.actions).collect();
    writes::require_independent(&actions)?;
    Ok(actions)
}

/// The ids that decide where a document acts. Deeper in a query, an id is only a filter.
fn ids(document: &Document) -> BTreeSet<&str> {
    document.roots.iter().flat_map(input_ids).collect()
}

fn input_ids(root: &Field) -> Vec<&str> {
    root.arguments.iter().flat_map(|argument| values::ids(&argument.value, argument.ty)).collect()
}

const API_ROOT: Operation = Operation::named("meta/root");
const MOST_WRITES: usize = 1000;
