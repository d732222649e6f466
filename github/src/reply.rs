//! What happens to GitHub's reply on its way to the agent.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use sandbox_policies::InForce;
use sandbox_policies::call::{Facts, Protocol, Reason, Refusal};
use sandbox_policies::judge::Permit;
use sandbox_receipts::Outcome;

use crate::{Session, downloads, git, graphql, rest, simulate};

impl Session {
    /// Learns from the head of a reply. With a [`Filter`], the body must go through it whole; without
    /// one, it streams untouched.
    pub fn reply(&self, permit: &Permit, head: &mut Parts) -> Option<Filter> {
        downloads::notice(self, permit, head);
        let is_filtered = match permit.call().protocol {
            Protocol::Rest => rest::reply::notice(self, permit, head),
            Protocol::Git if simulate::is_rehearsed(permit.call()) => head.status.is_success(),
            Protocol::Git => git::filters(permit, head),
            Protocol::Graphql => true,
            Protocol::Web | Protocol::Signed => false,
        };
        let has_body = permit.request().method != Method::HEAD
            && !matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        (is_filtered && has_body).then_some(Filter(()))
    }
}

/// Rewrites the body of one reply.
pub struct Filter(());

impl Filter {
    /// The most bytes that a filtered reply may have, compressed or not.
    pub const LIMIT: usize = 32 << 20;

    /// The refusal for a reply past [`Self::LIMIT`].
    pub fn too_large() -> Refusal {
        Refusal::new(
            Reason::TooLarge,
            format!("GitHub's reply is over {} MiB. Ask for a smaller page.", Self::LIMIT >> 20),
        )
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
        let body = match permit.call().protocol {
            Protocol::Git if simulate::is_rehearsed(permit.call()) => {
                simulate::advertisement(&mut head.headers, &body)
            }
            Protocol::Git => git::filter(session, permit, body)?,
            Protocol::Graphql => graphql::filter(session, policy, permit, head, body)?,
            _ => rest::reply::filter(session, policy, permit, head, body)?,
        };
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
pub fn outcome(permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let found = match permit.call().protocol {
        Protocol::Rest => rest::outcome(permit, facts, response),
        Protocol::Git => git::outcome(permit, response),
        Protocol::Graphql => graphql::outcome(permit, facts, response),
        Protocol::Web | Protocol::Signed => Outcome::default(),
    };
    let request_id = response.headers().get("x-github-request-id").and_then(|id| id.to_str().ok());
    Outcome { status: Some(response.status().as_u16()), request_id: request_id.map(str::to_owned), ..found }
}

/// Leaves a request asking for no encoding that a [`Filter`] cannot undo.
pub(crate) fn accept_only_gzip(headers: &mut HeaderMap) {
    let Some(accepted) = headers.remove(ACCEPT_ENCODING) else { return };
    if accepted.to_str().is_ok_and(|list| list.split(',').any(|coding| coding.trim() == "gzip")) {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
}

fn decode(headers: &mut HeaderMap, body: Bytes) -> Result<Bytes, Refusal> {
    let Some(encoding) = headers.remove(CONTENT_ENCODING).filter(|encoding| encoding != "identity") else {
        return Ok(body);
    };
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&body[..]).take(Filter::LIMIT as u64 + 1);
    if encoding != "gzip" || decoder.read_to_end(&mut plain).is_err() {
        return Err(unreadable());
    }
    if plain.len() > Filter::LIMIT {
        return Err(Filter::too_large());
    }
    Ok(plain.into())
}

/// The refusal for a reply that cannot be filtered.
pub(crate) fn unreadable() -> Refusal {
    Refusal::new(Reason::FactUnavailable, "GitHub answered, but its reply cannot be read, so it is withheld.")
}
