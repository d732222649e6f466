//! The rest of a read's way. Its record is in the log before any of its reply leaves.

use std::pin::pin;
use std::sync::Arc;

use http::{Response, StatusCode};
use sandbox_net::Body;
use sandbox_net::upstream::UpstreamError;
use sandbox_policies::call::{Protocol, Reason, Refusal};

use super::exchange::{Cleared, Exchange};
use super::reply;

pub(super) async fn read(exchange: &Exchange<'_>, cleared: Arc<Cleared>) -> Result<Response<Body>, Refusal> {
    let Exchange { caller, receipt, .. } = exchange;
    let (permit, rule) = (&cleared.permit, cleared.permit.admitted_by());
    if let Some(reply) = exchange.dry_run().and_then(|dry_run| dry_run.responder.read(&cleared.prepared)) {
        caller.limits.admit(None).await?;
        caller.recorder.record(receipt, Some(rule), Some(200), Some(NOT_SENT))?;
        return Ok(reply.map(Body::from));
    }
    if let Some(failure) = exchange.count(&cleared).await? {
        return Ok(failure.map(Body::from));
    }
    caller.recorder.require_room()?;
    let fetch = pin!(async {
        let reply = caller.sender.read(permit).await?;
        require_public(&cleared, reply.status())?;
        reply::stream(caller, &cleared, reply).await
    });
    let reply = caller.shared.server.closing.run_until_cancelled(fetch).await;
    match reply.unwrap_or_else(|| Err(UpstreamError::NoReply("the run ended first".into()).into())) {
        Ok(reply) => {
            let recorded =
                caller.recorder.record_read(receipt, rule, reply.status(), reply.extensions().get()).await;
            recorded.map(|()| reply)
        }
        Err(failure) => Ok(caller.recorder.fail(receipt, rule, failure)?.map(Body::from)),
    }
}

/// GitHub answers a public read of a private repository by asking for a login, and git would ask the agent for one.
fn require_public(Cleared { permit, .. }: &Cleared, status: StatusCode) -> Result<(), Refusal> {
    let wants_login = status == StatusCode::UNAUTHORIZED
        && permit.rule().is_none()
        && permit.call().protocol == Protocol::Git;
    let Some(repository) = permit.repository().filter(|_| wants_login) else { return Ok(()) };
    let message = format!(
        "{repository} is private or does not exist, and this agent may fetch it only without the token. \
         The operator can admit it with `read_repos`."
    );
    let refusal = Refusal::new(Reason::Repository, message);
    Err(if permit.call().is_elsewhere { refusal } else { refusal.with_flag("--read-repo", repository) })
}

const NOT_SENT: &str = "Not sent: it concerns something that exists only in this dry run.";
