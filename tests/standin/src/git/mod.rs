//! git over HTTPS.

use crate::github::GitHub;
use crate::message::{Request, Response};

/// What the git side keeps in memory.
#[derive(Default)]
pub struct State {}

/// Answers what needs git's objects.
pub fn handle(_github: &GitHub, _request: &Request) -> Option<Response> {
    None
}
