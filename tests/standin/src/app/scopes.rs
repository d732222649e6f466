//! What an installation token may be given, and what it may then do.

use serde_json::Value;

use super::tokens::Grant;
use crate::message::{Request, Response, Service, error};

/// Applies `repositories` and `permissions`. One that is absent or empty leaves all that the installation has.
pub(super) fn narrow(mut grant: Grant, asked: &Value) -> Result<Grant, &'static str> {
    if let Some(names) = asked["repositories"].as_array().filter(|names| !names.is_empty()) {
        let names: Vec<_> =
            names.iter().map(|name| format!("acme/{}", name.as_str().unwrap_or_default())).collect();
        if names.len() > 500 || !names.iter().all(|name| grant.repositories.contains(name)) {
            return Err(
                "There is at least one repository that does not exist or is not accessible to the parent installation.",
            );
        }
        grant.repositories = names;
    }
    if let Some(levels) = asked["permissions"].as_object().filter(|levels| !levels.is_empty()) {
        if !levels
            .iter()
            .all(|(name, level)| (level == "read" || level == "write") && grant.has(name, level == "write"))
        {
            return Err("The permissions requested are not granted to this installation.");
        }
        grant.permissions =
            serde_json::from_value(asked["permissions"].clone()).expect("the levels are text");
    }
    Ok(grant)
}

/// GitHub's answer, if the request lies outside the grant.
pub(super) fn refusal(grant: &Grant, request: &Request, segments: &[&str]) -> Option<Response> {
    let (owner, name, permissions, is_write): (_, _, &[&str], _) = match (request.service, segments) {
        (Service::Api, ["repos", owner, name, rest @ ..]) => {
            let permissions: &[&str] = match rest {
                [] => &["metadata"],
                ["issues", _, ..] | ["labels", ..] => &["issues", "pull_requests"],
                ["issues"] => &["issues"],
                ["pulls", _, "merge"] => &["contents"],
                ["pulls", ..] => &["pull_requests"],
                ["actions", ..] => &["actions"],
                ["check-runs", ..] | ["commits", _, "check-runs"] => &["checks"],
                _ => &["contents"],
            };
            (owner, name, permissions, !request.method.is_safe())
        }
        (Service::Web, [owner, name, ..]) => (
            owner,
            name,
            &["contents"],
            format!("{}{}", request.path, request.raw_query).ends_with("git-receive-pack"),
        ),
        (Service::Api, ["graphql"]) => {
            let query = request.json()["query"].to_string();
            let needs_push =
                ["esolveReviewThread", "ReadyForReview", "ToDraft"].iter().any(|it| query.contains(it));
            return (needs_push && !grant.has("contents", true))
                .then(|| error(403, "Resource not accessible by integration"));
        }
        _ => return None,
    };
    if !grant.repositories.contains(&format!("{owner}/{}", name.trim_end_matches(".git"))) {
        return Some(error(404, "Not Found"));
    }
    (!permissions.iter().any(|name| grant.has(name, is_write)))
        .then(|| error(403, "Resource not accessible by integration"))
}

impl Grant {
    fn has(&self, permission: &str, to_write: bool) -> bool {
        self.permissions.get(permission).is_some_and(|level| level == "write" || !to_write)
    }
}
