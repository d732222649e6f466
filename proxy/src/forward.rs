//! Sends what a permit holds, and brings back the reply. Only here does a call get the real token.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, SET_COOKIE};
use http::response::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Uri};
use hyper::body::Incoming;
use sandbox_github::{Filter, Prepared};
use sandbox_policies::InForce;
use sandbox_policies::call::{Facts, Protocol, Reason, Refusal, Request};
use sandbox_policies::judge::Permit;
use sandbox_receipts::{Entry, Outcome};
use serde_json::json;
use tokio::time::timeout;

use crate::caller::{Authorization, Caller, let_others_catch_up};
use crate::pipeline::offload;
use crate::receipt::{Receipt, unwritable};
use sandbox_net::Body;
use sandbox_net::headers::drop_hop_by_hop;
use sandbox_net::intake::{Intake, IntakeError};
use sandbox_net::upstream::{Lane, UpstreamError};

/// A call that may be sent.
pub(crate) struct Cleared {
    pub policy: Arc<InForce>,
    pub prepared: Prepared,
    pub permit: Permit,
    pub facts: Facts,
}

/// Why the agent does not get GitHub's reply.
enum Withheld {
    Refused(Refusal),
    Failed(String),
}

impl Caller {
    /// Sends a read. Its record is in the log before any of its reply leaves.
    pub async fn forward_read(
        self: &Arc<Self>,
        cleared: Arc<Cleared>,
        receipt: &Receipt,
        token: Option<&Authorization>,
    ) -> Result<Response<Body>, Refusal> {
        self.require_room()?;
        let permit = &cleared.permit;
        let exchange = pin!(async {
            let reply = self.send_read(permit.request(), credential(permit, token), lane(permit)).await?;
            self.receive(&cleared, reply).await
        });
        let reply = self.shared.server.closing.run_until_cancelled(exchange).await;
        match reply.unwrap_or_else(|| Err(Withheld::Failed("the run ended first".into()))) {
            Ok(reply) => {
                let status = Some(reply.status().as_u16());
                let entry = Entry { status, ..receipt.entry(&self.name, Some(permit.admitted_by())) };
                self.shared
                    .config
                    .log
                    .record_together(&entry, let_others_catch_up())
                    .await
                    .map_err(unwritable)?;
                self.shared.counter.admit();
                Ok(reply)
            }
            Err(Withheld::Refused(refusal)) => Err(refusal),
            Err(Withheld::Failed(why)) => {
                self.fail(receipt, permit.admitted_by(), &why).map(|reply| reply.map(Body::from))
            }
        }
    }

    /// Sends a write once, after its intent is on the disk. `approval` says who let it through.
    pub async fn forward_write(
        self: &Arc<Self>,
        cleared: Arc<Cleared>,
        receipt: &Receipt,
        token: Option<&Authorization>,
        approval: &str,
    ) -> Result<Response<Bytes>, Refusal> {
        let permit = &cleared.permit;
        let entry =
            Entry { approval: Some(approval), ..receipt.entry(&self.name, Some(permit.admitted_by())) };
        let intent = self.shared.config.log.intent(&entry).await.map_err(unwritable)?;
        self.shared.counter.admit();

        let unknown = |status, why: String| {
            let advice = format!(
                "It was sent, but {why}. Do not send it again before you have checked whether it happened."
            );
            let reply = sandbox_github::refuse(
                &receipt.framing,
                &Refusal::new(Reason::OutcomeUnknown, advice),
                Some(intent.id()),
            );
            (reply, Outcome { status, error: Some(why), ..Outcome::default() })
        };
        let (mut reply, outcome) = match self
            .send(permit.request(), credential(permit, token), lane(permit))
            .await
        {
            Err(UpstreamError::NoReply(why)) => unknown(None, format!("no reply came: {why}")),
            Err(unsent) => (
                bad_gateway(&unsent.to_string()),
                Outcome { unsent: true, error: Some(unsent.to_string()), ..Outcome::default() },
            ),
            // Clients send again after a 5xx, yet GitHub may have carried the write out.
            Ok(reply) if reply.status().is_server_error() => {
                unknown(Some(reply.status().as_u16()), format!("GitHub answered {}", reply.status()))
            }
            Ok(reply) => {
                let status = reply.status().as_u16();
                match self.receive_whole(&cleared, reply).await {
                    Ok(reply) => {
                        let outcome =
                            sandbox_github::outcome(&cleared.prepared, permit, &cleared.facts, &reply);
                        (reply, outcome)
                    }
                    Err(Withheld::Failed(why) | Withheld::Refused(Refusal { message: why, .. })) => unknown(
                        Some(status),
                        format!("its reply, with status {status}, could not be passed on: {why}"),
                    ),
                }
            }
        };
        let error = outcome.error.as_deref().map(|error| self.session.scanner().redact(error).into_owned());
        // The write has happened. On a full disk its outcome waits for room, and the agent still learns of it.
        let outcome = Outcome { error, ..outcome };
        let _ = intent.finish(&outcome);
        reply.extensions_mut().insert(outcome);
        Ok(reply)
    }

    /// Records and words the failure of an admitted call that changed nothing.
    pub fn fail(&self, receipt: &Receipt, rule: &str, why: &str) -> Result<Response<Bytes>, Refusal> {
        self.record(receipt, Some(rule), Some(StatusCode::BAD_GATEWAY.as_u16()), Some(why))?;
        let mut reply = bad_gateway(why);
        // git shows the body of an error only if it is plain text.
        if receipt.framing.is_git() {
            reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        }
        Ok(reply)
    }

    /// A kept connection may have been closed just now, and a read is safe to repeat.
    pub async fn send_read(
        &self,
        request: &Request,
        credential: Option<&HeaderValue>,
        lane: Lane,
    ) -> Result<Response<Incoming>, UpstreamError> {
        let start = std::time::Instant::now();
        match self.send(request, credential, lane).await {
            Err(UpstreamError::NoReply(_)) if start.elapsed() < API_TIME => {
                Box::pin(self.send(request, credential, lane)).await
            }
            sent => sent,
        }
    }

    async fn send(
        &self,
        request: &Request,
        credential: Option<&HeaderValue>,
        lane: Lane,
    ) -> Result<Response<Incoming>, UpstreamError> {
        let mut outgoing = http::Request::new(Body::from(&request.body));
        let uri = Uri::builder()
            .scheme(http::uri::Scheme::HTTPS)
            .authority(request.host.as_str())
            .path_and_query(request.path_and_query.clone());
        *outgoing.uri_mut() = uri.build().map_err(|error| UpstreamError::NotSent(error.to_string()))?;
        *outgoing.method_mut() = request.method.clone();
        let headers = outgoing.headers_mut();
        headers.clone_from(&request.headers);
        if matches!(request.method, Method::GET | Method::HEAD) {
            headers.remove(CONTENT_LENGTH);
        } else {
            headers.insert(CONTENT_LENGTH, request.body.length().into());
        }
        if let Some(credential) = credential {
            headers.insert(AUTHORIZATION, credential.clone());
        }

        let patience = if lane == Lane::Multiplexed { API_TIME } else { BULK_TIME }
            + Duration::from_secs(request.body.length() / SLOWEST_UPLOAD);
        let late = |_| UpstreamError::NoReply(format!("{} did not answer within {patience:?}", request.host));
        let reply = timeout(patience, self.shared.upstream.send(outgoing, lane)).await.map_err(late)??;
        if reply.status() == StatusCode::UNAUTHORIZED && credential.is_some() {
            self.token.rejected();
        }
        Ok(reply)
    }

    /// Streams a reply, unless it must be filtered.
    async fn receive(
        self: &Arc<Self>,
        cleared: &Arc<Cleared>,
        reply: Response<Incoming>,
    ) -> Result<Response<Body>, Withheld> {
        let (mut head, body) = reply.into_parts();
        match self.notice(cleared, &mut head) {
            Some(filter) => Ok(self.buffer(cleared, head, body, Some(filter)).await?.map(Body::from)),
            None => Ok(Response::from_parts(head, body.into())),
        }
    }

    async fn receive_whole(
        self: &Arc<Self>,
        cleared: &Arc<Cleared>,
        reply: Response<Incoming>,
    ) -> Result<Response<Bytes>, Withheld> {
        let (mut head, body) = reply.into_parts();
        let filter = self.notice(cleared, &mut head);
        self.buffer(cleared, head, body, filter).await
    }

    fn notice(&self, cleared: &Cleared, head: &mut Parts) -> Option<Filter> {
        drop_hop_by_hop(&mut head.headers);
        head.headers.remove(SET_COOKIE);
        head.version = http::Version::default();
        self.session.reply(&cleared.prepared, &cleared.permit, head)
    }

    async fn buffer(
        self: &Arc<Self>,
        cleared: &Arc<Cleared>,
        mut head: Parts,
        mut body: Incoming,
        filter: Option<Filter>,
    ) -> Result<Response<Bytes>, Withheld> {
        let body = Intake::new(&mut body, Filter::LIMIT as u64)?.into_memory(&self.memory).await?;
        let Some(filter) = filter else { return Ok(Response::from_parts(head, body)) };
        let (caller, cleared) = (self.clone(), cleared.clone());
        // Filtering costs a tenth of what scanning a request does.
        let filtered = offload(body.len() as u64 / 10, move || {
            let body = filter.apply(&caller.session, &cleared.policy, &cleared.permit, &mut head, body)?;
            Ok(Response::from_parts(head, body))
        });
        filtered.await.flatten().map_err(Withheld::Refused)
    }
}

fn credential<'a>(permit: &Permit, token: Option<&'a Authorization>) -> Option<&'a HeaderValue> {
    let token = token.filter(|_| permit.carries_token())?;
    Some(if permit.call().protocol == Protocol::Git { &token.basic } else { &token.bearer })
}

fn lane(permit: &Permit) -> Lane {
    if sandbox_github::is_bulk(permit) { Lane::Exclusive } else { Lane::Multiplexed }
}

/// The reply to a call that was admitted, but did not get through.
pub(crate) fn bad_gateway(why: &str) -> Response<Bytes> {
    let body =
        json!({ "message": format!("The sandbox admitted this call, but it failed upstream: {why}.") });
    let mut reply = Response::new(body.to_string().into());
    *reply.status_mut() = StatusCode::BAD_GATEWAY;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
    reply
}

impl From<UpstreamError> for Withheld {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::Forbidden(why) => Self::Refused(Refusal::new(Reason::Host, format!("{why}."))),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<IntakeError> for Withheld {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::TooLarge { .. } => Self::Refused(Filter::too_large()),
            IntakeError::CutOff(cause) => Self::Failed(format!("the reply was cut off: {cause}")),
            IntakeError::NoRoom(refusal) => Self::Refused(refusal),
        }
    }
}

const API_TIME: Duration = Duration::from_secs(60);
const BULK_TIME: Duration = Duration::from_secs(600);
/// In bytes a second.
const SLOWEST_UPLOAD: u64 = 50_000;
