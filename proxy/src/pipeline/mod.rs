//! One call's way, from top to bottom:
//!
//! identify → parse → judge (look up, ask) → count → record intent → send → filter reply → record outcome
//!
//! The sandbox and the gateway identify a caller each in its own way. `exchange` parses and judges, and
//! `read` and `write` do the rest.

mod approval;
mod exchange;
mod lease;
mod offload;
mod read;
mod reply;
mod write;

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Response};
use sandbox_github::Intake as How;
use sandbox_net::budget::Charge;
use sandbox_net::headers::drop_hop_by_hop;
use sandbox_net::intake::{Intake, IntakeError, linger};
use sandbox_net::{Body, Client};
use sandbox_policies::call::{self, Refusal, Request};

use self::exchange::{Exchange, Judged};
use crate::caller::Caller;
use crate::receipt::Visitor;

/// Answers a request to one of GitHub's hosts, from which the caller's own credential has been taken.
pub(crate) async fn answer(
    caller: &Arc<Caller>,
    host: &str,
    mut head: Parts,
    mut body: Body,
    client: Client,
    visitor: Visitor,
) -> Response<Body> {
    let target = head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
    let mut exchange = Exchange::begin(caller, &head.method, host, &target, client).await;
    exchange.receipt.visitor = visitor;
    exchange.receipt.framing = caller.session.framing(host, &head);
    if caller.session.is_summary(host, &head) {
        return exchange.end(summarise(&exchange).await).await;
    }
    let received = receive(caller, caller.session.intake(host, &head), &mut body).await;
    let (taken, _disk) = match received {
        Ok(received) => received,
        Err(error) => {
            // The refusal comes first, since reading on would invite the body with 100 Continue.
            let reply = exchange.end(Err(error.of_request())).await;
            linger(body);
            return reply;
        }
    };
    linger(body);
    drop_hop_by_hop(&mut head.headers);
    let (method, headers) = (head.method, head.headers);
    let request = Request { method, host: host.to_owned(), path_and_query: target, headers, body: taken };
    let result = run(&mut exchange, request).await;
    exchange.end(result).await
}

/// Answers a request that is here in full.
pub(crate) async fn call(caller: &Arc<Caller>, request: Request, client: Client) -> Response<Body> {
    let mut exchange =
        Exchange::begin(caller, &request.method, &request.host, &request.path_and_query, client).await;
    let result = run(&mut exchange, request).await;
    exchange.end(result).await
}

async fn run(exchange: &mut Exchange<'_>, request: Request) -> Result<Response<Body>, Refusal> {
    let policy = exchange.caller.policy().await?;
    let mut parsed = exchange.parse(&policy, request).await?;
    if parsed.is_write() {
        exchange.receipt.program = exchange.caller.recorder.program_of(&exchange.receipt).await;
        // Boxed, or every read would allocate and move the several kilobytes of a write's state.
        return Box::pin(write::write(exchange, policy, parsed)).await;
    }
    if exchange.dry_run().is_some() {
        parsed.for_dry_run();
    }
    let mut judging = exchange.prepare(policy, parsed).await?;
    // Only `write` knows of approvals and dry runs, so nothing else may be taken for a read.
    match exchange.judge(&mut judging, None).await? {
        Judged::Permit(permit) if !permit.is_write() => {
            let cleared = exchange.clear(judging, permit);
            read::read(exchange, cleared).await
        }
        _ => Err(Refusal::malformed("This call was read as a read, and then turned out to write.")),
    }
}

async fn receive(
    caller: &Caller,
    how: How,
    body: &mut Body,
) -> Result<(call::Body, Option<Charge>), IntakeError> {
    let (limits, folder) = (&caller.limits, &caller.shared.config.spool_folder);
    match how {
        _ if hyper::body::Body::is_end_stream(body) => Ok((call::Body::Empty, None)),
        How::Buffer(limit) => {
            Ok((call::Body::Bytes(Intake::new(body, limit)?.into_memory(&limits.memory).await?), None))
        }
        How::Spool(limit) => Intake::new(body, limit)?.into_spool(folder, &limits.memory, &limits.disk).await,
    }
}

/// Tells the agent what it may do.
async fn summarise(Exchange { caller, receipt, .. }: &Exchange<'_>) -> Result<Response<Body>, Refusal> {
    let mut reply = Response::new(Bytes::from(caller.policy().await?.summary()).into());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    caller.recorder.record(receipt, Some("summary"), Some(200), None).map(|()| reply)
}
