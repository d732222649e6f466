//! git and LFS over HTTPS.

use bytes::Bytes;
use http::Response;
use http::response::Parts;
use sandbox_policies::InForce;
use sandbox_policies::call::{Call, Reason, Refusal, Request};
use sandbox_policies::judge::Permit;
use sandbox_receipts::Outcome;

use crate::{Framing, Intake, Session, Unread};

/// How to answer a push in GitHub's place.
#[derive(Clone, Debug)]
pub struct Report {}

impl Report {
    pub(crate) fn reject(&self, message: &str) -> Response<Bytes> {
        Response::new(message.to_owned().into())
    }
}

pub fn recognises(path: &str) -> bool {
    path.ends_with("/info/refs")
}

pub(crate) fn intake(_: &str) -> Intake {
    Intake::Buffer(0)
}

pub(crate) fn read(_: &Session, _: &InForce, _: &str, _: Request) -> Result<Call, Box<Unread>> {
    Err(Refusal::new(Reason::NoRule, "git is not served.").into())
}

pub(crate) fn framing(_: &Call) -> Framing {
    Framing::Text
}

pub(crate) fn filters(_: &Permit, _: &Parts) -> bool {
    false
}

pub(crate) fn filter(_: &Session, _: &Permit, _: &mut Parts, body: Bytes) -> Result<Bytes, Refusal> {
    Ok(body)
}

pub(crate) fn outcome(_: &Permit, _: &Response<Bytes>) -> Outcome {
    Outcome::default()
}
