//! Brings GitHub's reply back, through its filter if it has one.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_ENCODING, SET_COOKIE};
use http::response::Parts;
use sandbox_github::{Filter, Reading};
use sandbox_net::Body;
use sandbox_net::budget::Turn;
use sandbox_net::headers::drop_hop_by_hop;
use sandbox_net::intake::Intake;
use sandbox_policies::Authors;
use sandbox_policies::call::Refusal;

use super::exchange::Cleared;
use super::offload::offload;
use crate::caller::Caller;
use crate::failure::Failure;

/// Streams a reply, unless it must be filtered.
pub(super) async fn stream(
    caller: &Caller,
    cleared: &Arc<Cleared>,
    reply: Response<Body>,
) -> Result<Response<Body>, Failure> {
    let (mut head, body) = reply.into_parts();
    let reply = match notice(caller, cleared, &mut head) {
        Some(filter) => buffer(caller, cleared, head, body, Some(filter)).await?.map(Body::from),
        None => Response::from_parts(head, body.charged(&caller.limits.memory)?),
    };
    track(caller, cleared, reply).await
}

/// Receives a reply in full.
pub(super) async fn whole(
    caller: &Caller,
    cleared: &Arc<Cleared>,
    reply: Response<Body>,
) -> Result<Response<Bytes>, Failure> {
    let (mut head, body) = reply.into_parts();
    let filter = notice(caller, cleared, &mut head);
    track(caller, cleared, buffer(caller, cleared, head, body, filter).await?).await
}

fn notice(caller: &Caller, cleared: &Cleared, head: &mut Parts) -> Option<Filter> {
    drop_hop_by_hop(&mut head.headers);
    head.headers.remove(SET_COOKIE);
    head.version = http::Version::default();
    caller.session.reply(&cleared.prepared, &cleared.permit, head)
}

async fn buffer(
    caller: &Caller,
    cleared: &Arc<Cleared>,
    head: Parts,
    mut body: Body,
    filter: Option<Filter>,
) -> Result<Response<Bytes>, Failure> {
    let (memory, mut turn) = (&caller.limits.memory, caller.limits.memory.turn());
    let body = Intake::new(&mut body, Filter::LIMIT as u64)?.in_turn(&mut turn).into_memory(memory).await?;
    let Some(filter) = filter else { return Ok(Response::from_parts(head, body)) };
    let may_withhold = cleared.policy.agents().any(|agent| agent.authors == Authors::Trusted);
    let unfiltered = may_withhold.then(|| (filter.clone(), head.clone(), body.clone()));
    let mut reply = apply(caller, cleared, turn, filter, head, body).await?;
    if let Some(reading) = reply.extensions_mut().get_mut::<Reading>().filter(|reading| reading.has_doubts())
        && Box::pin(caller.session.settle_authors(&cleared.policy, reading, caller.api())).await
        && let Some((filter, head, body)) = unfiltered
    {
        reply = apply(caller, cleared, memory.turn(), filter, head, body).await?;
    }
    Ok(reply)
}

async fn apply(
    caller: &Caller,
    cleared: &Arc<Cleared>,
    mut turn: Turn,
    filter: Filter,
    mut head: Parts,
    body: Bytes,
) -> Result<Response<Bytes>, Refusal> {
    let (memory, length) = (&caller.limits.memory, plain_length(&head, &body));
    turn.take_if_large(length).await;
    // Filtering holds the decoded body and its result. What the call itself is charged covers a small one.
    let copies = || (length > 64 << 10).then(|| memory.charge(length)).transpose();
    let (_decoded, result) = (copies()?, copies()?);
    let (session, cleared) = (caller.session.clone(), cleared.clone());
    // Filtering costs a tenth of what scanning a request does.
    let filtered = offload(length / 10, move || {
        let Cleared { policy, permit, .. } = &*cleared;
        let received = body.as_ptr();
        let mut body = filter.apply(&session, policy, permit, &mut head, body)?;
        // A body that is passed on as it came has its charge.
        if let Some(charge) = result.filter(|_| body.as_ptr() != received) {
            body = charge.covering(body);
        }
        Ok(Response::from_parts(head, body))
    });
    filtered.await.flatten()
}

/// Marks what a reply holds before the agent can act on it. What its receipt must tell stays with it.
async fn track<B>(caller: &Caller, cleared: &Cleared, reply: Response<B>) -> Result<Response<B>, Failure> {
    let (mut head, body) = reply.into_parts();
    let reading = sandbox_github::reading(&cleared.permit, &cleared.facts, &mut head);
    caller.tracker.note(&cleared.policy, &reading).await?;
    if !reading.strangers.is_empty() || reading.withheld > 0 {
        head.extensions.insert(reading);
    }
    Ok(Response::from_parts(head, body))
}

/// The length of a body once it is decoded. gzip states it in its last four bytes.
fn plain_length(head: &Parts, body: &[u8]) -> u64 {
    let is_gzip = head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    let stated = body.last_chunk().filter(|_| is_gzip).map_or(0, |size| u32::from_le_bytes(*size));
    u64::from(stated).max(body.len() as u64).min(Filter::LIMIT as u64)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_compressed_reply_weighs_what_it_inflates_to() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&vec![b' '; 8 << 20]).unwrap();
        let body = encoder.finish().unwrap();
        let head = |encoding| {
            Response::builder().header(CONTENT_ENCODING, encoding).body(()).unwrap().into_parts().0
        };
        assert_eq!(plain_length(&head("gzip"), &body), 8 << 20);
        assert_eq!(plain_length(&head("identity"), &body), body.len() as u64);
    }
}
