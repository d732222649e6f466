//! A GitHub App with one installation, on `acme`, and the tokens that it mints.

mod jwt;
mod scopes;
mod tokens;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use self::tokens::Grant;
pub use self::tokens::State;
use crate::github::GitHub;
use crate::message::{Request, Response, Service, error, json, respond};

/// Sees every request before the token check.
pub fn handle(github: &GitHub, request: &Request) -> Option<Response> {
    let (segments, token) = (request.segments(), request.credential()?);
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let is_api = request.service == Service::Api;
    if is_api
        && matches!(
            segments[..],
            ["app", ..] | ["repos", _, _, "installation"] | ["users" | "orgs", _, "installation"]
        )
    {
        return Some(as_app(github, request, &segments).unwrap_or_else(|refusal| *refusal));
    }
    let grant = github.app.grant(&token)?;
    match (request.method.as_str(), &segments[..]) {
        ("DELETE", ["installation", "token"]) if is_api => {
            github.app.tokens.lock().entry(token).and_modify(|grant| grant.expires = Timestamp::UNIX_EPOCH);
            Some(respond(204, "text/plain", ""))
        }
        ("GET", ["installation", "repositories"]) if is_api => {
            let number =
                |name, default| request.query(name).and_then(|it| it.parse().ok()).unwrap_or(default);
            let page = grant
                .repositories
                .chunks(number("per_page", 30))
                .nth(number("page", 1) - 1)
                .unwrap_or_default();
            let page: Vec<_> = page.iter().map(|name| json!({ "full_name": name })).collect();
            Some(json(200, &json!({ "total_count": grant.repositories.len(), "repositories": page })))
        }
        _ => scopes::refusal(&grant, request, &segments),
    }
}

/// The routes that take the App's JSON Web Token.
fn as_app(github: &GitHub, request: &Request, segments: &[&str]) -> Result<Response, Box<Response>> {
    // A test registers the App by saving `app.json`: its public key, and how long its tokens last.
    let registration =
        std::fs::read(github.directory.join("app.json")).map_err(|_| error(404, "Integration not found"))?;
    let registration: Value = serde_json::from_slice(&registration).expect("the registration is JSON");
    jwt::check(request, registration["public_key"].as_str().unwrap_or_default())
        .map_err(|why| error(401, why))?;

    let names = |model: &crate::rest::model::Model| {
        model.repositories.iter().map(|it| it.full_name.clone()).collect()
    };
    let mut installed: Vec<String> = names(&github.model.lock());
    installed.retain(|name| name.starts_with("acme/"));
    let permissions: BTreeMap<_, _> = GRANTED.map(|(name, level)| (name.to_owned(), level.to_owned())).into();
    let installation =
        json(200, &json!({ "id": 77, "account": { "login": "acme" }, "permissions": permissions }));
    match (request.method.as_str(), segments) {
        ("GET", ["app", "installations", "77"] | ["users" | "orgs", "acme", _]) => Ok(installation),
        ("GET", ["repos", owner, name, _]) if installed.contains(&format!("{owner}/{name}")) => {
            Ok(installation)
        }
        ("POST", ["app", "installations", "77", "access_tokens"]) => {
            let lifetime = SignedDuration::from_secs(registration["seconds"].as_i64().unwrap_or(3600));
            let all = Grant { repositories: installed, permissions, expires: Timestamp::now() + lifetime };
            let grant = scopes::narrow(all, &request.json()).map_err(|why| error(422, why))?;
            let mut tokens = github.app.tokens.lock();
            let token = format!("ghs_{}_{}.minted{}", jwt::APP_ID, "x".repeat(500), tokens.len() + 1);
            let reply =
                json!({ "token": token, "expires_at": grant.expires, "permissions": grant.permissions });
            tokens.insert(token, grant);
            Ok(json(201, &reply))
        }
        _ => Ok(error(404, "Not Found")),
    }
}

const GRANTED: [(&str, &str); 6] = [
    ("actions", "read"),
    ("checks", "read"),
    ("contents", "write"),
    ("issues", "write"),
    ("metadata", "read"),
    ("pull_requests", "write"),
];
