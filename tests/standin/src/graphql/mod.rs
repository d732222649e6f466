//! GraphQL.

use crate::github::GitHub;
use crate::message::{Request, Response};

/// Answers `POST /graphql`.
pub fn handle(_github: &GitHub, _request: &Request) -> Option<Response> {
    None
}
