//! Raw files, archives, release assets, and the signed URLs that GitHub hands out.

use http::Method;
use http::response::Parts;
use sandbox_policies::InForce;
use sandbox_policies::call::{Call, Reason, Refusal, Request};
use sandbox_policies::judge::Permit;

use crate::{Intake, Service, Session, Unread};

#[derive(Default)]
pub(crate) struct SignedUrls {}

impl SignedUrls {
    pub(crate) fn expects_host(&self, _: &str) -> bool {
        false
    }

    pub(crate) fn recognises(&self, _: &Request) -> bool {
        false
    }
}

pub(crate) fn intake(_: &Method) -> Intake {
    Intake::Buffer(0)
}

pub(crate) fn notice(_: &Session, _: &Permit, _: &mut Parts) {}

pub(crate) fn read_signed(_: &Session, _: &InForce, _: Request) -> Result<Call, Box<Unread>> {
    Err(Refusal::new(Reason::NoRule, "Downloads are not served.").into())
}

pub(crate) fn read(_: &Session, _: &InForce, _: Service, _: &str, _: Request) -> Result<Call, Box<Unread>> {
    Err(Refusal::new(Reason::NoRule, "Downloads are not served.").into())
}
