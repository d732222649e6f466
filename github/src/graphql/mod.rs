//! GraphQL: blocked, or scoped to what the agent's rules admit over REST.

use bytes::Bytes;
use http::Response;
use http::response::Parts;
use sandbox_policies::InForce;
use sandbox_policies::call::{Call, Facts, Reason, Refusal, Request};
use sandbox_policies::judge::Permit;
use sandbox_receipts::Outcome;

use crate::{Api, Session, Unread};

pub(crate) fn read(_: &Session, _: &InForce, _: Request) -> Result<Call, Box<Unread>> {
    Err(blocked().into())
}

pub(crate) async fn prepare(
    _: &Session,
    _: &InForce,
    _: &mut Call,
    _: &mut Facts,
    _: Api<'_>,
) -> Result<(), Refusal> {
    Err(blocked())
}

pub(crate) fn filter(
    _: &Session,
    _: &InForce,
    _: &Permit,
    _: &mut Parts,
    _: Bytes,
) -> Result<Bytes, Refusal> {
    Err(blocked())
}

pub(crate) fn outcome(_: &Permit, _: &Response<Bytes>) -> Outcome {
    Outcome::default()
}

fn blocked() -> Refusal {
    let message = "GraphQL is blocked. Use the REST API, for example `gh api repos/OWNER/REPO/issues`. \
                   To use the gh commands that need GraphQL, the operator can set `graphql = \"scoped\"`.";
    Refusal::new(Reason::Graphql, message).with_flag("--graphql", "scoped")
}
