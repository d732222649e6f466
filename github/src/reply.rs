//! What happens to GitHub's reply on its way to the agent.

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http::{Method, Response, StatusCode};
use sandbox_policies::InForce;
use sandbox_policies::call::{Effect, Facts, Place, Protocol, Refusal};
use sandbox_policies::judge::Permit;
use sandbox_receipts::Outcome;

use crate::base::api::Api;
use crate::base::encoding::{self, decode};
use crate::base::reading::Reading;
use crate::git::Step;
use crate::session::Session;
use crate::stage::{Content, Prepared};
use crate::{attachments, downloads, graphql, links, operation, rest};

impl Session {
    /// Learns from the head of a reply. With a [`Filter`], the body must go through it whole; without
    /// one, it streams untouched.
    pub fn reply(&self, prepared: &Prepared, permit: &Permit, head: &mut Parts) -> Option<Filter> {
        downloads::notice(&self.context, permit, head);
        let is_filtered = match &prepared.content {
            Content::Git(step) => head.status.is_success() && step.is_filtered(),
            Content::Graphql(_) => true,
            _ => permit.call().protocol == Protocol::Rest && rest::reply::notice(&self.context, permit, head),
        };
        let has_body = permit.request().method != Method::HEAD
            && !matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        (is_filtered && has_body).then(|| Filter(prepared.content.clone()))
    }

    /// Looks up the authors of a reply, and notes the strangers. It says whether to filter the reply again,
    /// since it withholds text of someone who has turned out to be trusted.
    pub async fn settle_authors(&self, policy: &InForce, reading: &mut Reading, api: Api<'_>) -> bool {
        operation::authors::settle(&self.context, policy, reading, api).await
    }
}

/// What a reply has let the agent read. `head` has been through its filter, if it has one.
pub fn reading(permit: &Permit, facts: &Facts, head: &mut Parts) -> Reading {
    let mut reading = head.extensions.remove::<Reading>().unwrap_or_default();
    if !permit.carries_token() || head.status.as_u16() >= 400 {
        return Reading { repositories: Default::default(), ..reading };
    }
    for action in &permit.call().actions {
        // A search over REST has read only the repositories of its results.
        let reaches = action.place != Place::Account || permit.call().protocol == Protocol::Graphql;
        let reached = action.effects.iter().filter_map(|effect| match effect {
            Effect::Reach(place) if reaches => Some(place),
            _ => None,
        });
        let found = reached.chain([&action.place]).filter_map(|place| facts.locate(place).ok()?);
        reading.repositories.extend(found.filter(|it| !reading.missing.contains(it)).cloned());
    }
    reading
}

impl Reading {
    /// Whether [`Session::settle_authors`] has anything to look up.
    pub fn has_doubts(&self) -> bool {
        !self.doubted.is_empty()
    }
}

/// Rewrites the body of one reply.
#[derive(Clone)]
pub struct Filter(Content);

impl Filter {
    /// The most bytes that a filtered reply may have, compressed or not.
    pub const LIMIT: usize = encoding::LARGEST_REPLY;

    /// The refusal for a reply past [`Self::LIMIT`].
    pub fn too_large() -> Refusal {
        encoding::too_large()
    }

    /// The body for the agent. The head is made to match it.
    pub fn apply(
        self,
        session: &Session,
        policy: &InForce,
        permit: &Permit,
        head: &mut Parts,
        body: Bytes,
    ) -> Result<Bytes, Refusal> {
        let body = decode(&mut head.headers, body)?;
        let context = &session.context;
        let body = match &self.0 {
            Content::Git(step) => step.filter(context, permit, &mut head.headers, body)?,
            Content::Graphql(plan) => graphql::filter(context, policy, plan, head, body)?,
            Content::Plain | Content::RestWrite(_) => {
                let body = rest::reply::filter(context, policy, permit, head, body)?;
                links::answer(permit.request(), head, body)
            }
        };
        // What the agent has just written is no grounds for fetching anything.
        if !permit.is_write() && !matches!(self.0, Content::Git(_)) {
            attachments::notice(context, permit, &body);
        }
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        Ok(body)
    }
}

/// Whether the request or its reply may be large, so that a slow client could hold up a shared connection.
pub fn is_bulk(permit: &Permit) -> bool {
    match permit.call().protocol {
        Protocol::Rest => permit.request().body.in_memory().is_none() || rest::reply::may_stream(permit),
        Protocol::Graphql => false,
        Protocol::Git | Protocol::Web | Protocol::Signed => true,
    }
}

/// How a write ended, for its receipt. `response` has been through its filter.
pub fn outcome(prepared: &Prepared, permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let found = match &prepared.content {
        Content::RestWrite(_) => operation::outcome::outcome(permit, facts, response),
        Content::Git(Step::Push(push)) => push.outcome(response.body()),
        Content::Graphql(plan) => graphql::outcome(plan, permit, facts, response),
        Content::Git(_) | Content::Plain => Outcome::default(),
    };
    let request_id = response.headers().get("x-github-request-id").and_then(|id| id.to_str().ok());
    Outcome { status: Some(response.status().as_u16()), request_id: request_id.map(str::to_owned), ..found }
}
