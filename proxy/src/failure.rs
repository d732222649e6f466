//! What can befall a call after it was admitted.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use sandbox_github::Filter;
use sandbox_net::intake::IntakeError;
use sandbox_net::upstream::UpstreamError;
use sandbox_policies::call::{Reason, Refusal};
use serde_json::json;

/// Why the agent does not get the upstream's reply.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Upstream(UpstreamError),
}

impl From<UpstreamError> for Failure {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::Forbidden(why) => Refusal::new(Reason::Host, format!("{why}.")).into(),
            other => Self::Upstream(other),
        }
    }
}

impl From<IntakeError> for Failure {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::TooLarge { .. } => Filter::too_large().into(),
            IntakeError::CutOff(cause) => {
                UpstreamError::NoReply(format!("the reply was cut off: {cause}")).into()
            }
            IntakeError::NoRoom(refusal) => refusal.into(),
        }
    }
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
