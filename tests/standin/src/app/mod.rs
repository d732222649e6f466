//! A GitHub App's installation tokens.

use crate::github::GitHub;
use crate::message::{Request, Response};

/// The tokens that have been minted.
#[derive(Default)]
pub struct State {}

impl State {
    /// Whether this is a live installation token.
    pub fn accepts(&self, _token: &str) -> bool {
        false
    }
}

/// Sees every request before the token check.
pub fn handle(_github: &GitHub, _request: &Request) -> Option<Response> {
    None
}
