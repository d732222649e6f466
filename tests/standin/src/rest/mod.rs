//! The REST API.

pub mod model;
pub mod seed;

use serde_json::{Value, json};

use self::model::Repository;
use crate::github::GitHub;
use crate::message::{Request, Response, Service, json, with_header};

/// Answers a REST call.
pub fn handle(github: &GitHub, request: &Request) -> Option<Response> {
    if request.service != Service::Api {
        return None;
    }
    let segments = request.segments();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let mut model = github.model.lock();
    let id = model.next_id();
    let (repository, rest) = match segments.as_slice() {
        ["user"] => return Some(json(200, &json!({ "login": "operator", "id": 1, "node_id": "U_1" }))),
        ["repos", owner, name, rest @ ..] => (model.named(&format!("{owner}/{name}"))?, rest),
        ["repositories", id, rest @ ..] => {
            (model.repositories.iter_mut().find(|repository| repository.id.to_string() == *id)?, rest)
        }
        _ => return None,
    };
    if repository.private && !github.is_authenticated(request) {
        return None;
    }
    let url = format!("{}/repos/{}", request.api_url(), repository.full_name);
    let web_url = format!("{}/{}", request.web_url(), repository.full_name);
    let mut issues = repository.all("issues").clone();
    for issue in &mut issues {
        issue["url"] = format!("{url}/issues/{}", issue["number"]).into();
    }
    let issue = |number: &str| issues.iter().find(|issue| issue["number"].as_u64() == number.parse().ok());
    Some(match (request.method.as_str(), rest) {
        ("GET" | "HEAD", []) => json(200, &describe(repository, &url)),
        ("GET" | "HEAD", ["issues"]) => {
            page(request, &format!("/repositories/{}/issues", repository.id), &issues)
        }
        ("GET" | "HEAD", ["issues", number]) => json(200, issue(number)?),
        ("POST", ["issues", number, "comments"]) => {
            let comment = json!({
                "id": id, "node_id": format!("IC_{id}"), "body": request.json()["body"],
                "issue_url": issue(number)?["url"], "html_url": format!("{web_url}/issues/{number}#issuecomment-{id}"),
            });
            repository.all("comments").push(comment.clone());
            json(201, &comment)
        }
        _ => return None,
    })
}

fn describe(repository: &Repository, url: &str) -> Value {
    let Repository { id, full_name, private, .. } = repository;
    let (owner, name) = full_name.split_once('/').unwrap_or_default();
    json!({
        "id": id, "node_id": format!("R_{id}"), "name": name, "full_name": full_name, "private": private,
        "owner": { "login": owner }, "url": url, "default_branch": "main",
    })
}

/// One page of a list, with a link to the next under `path`.
fn page(request: &Request, path: &str, items: &[Value]) -> Response {
    let number = |name| request.query(name).and_then(|text| text.parse::<usize>().ok()).filter(|&n| n > 0);
    let (page, size) = (number("page").unwrap_or(1), number("per_page").unwrap_or(30));
    let response = json(200, &json!(items.chunks(size).nth(page - 1).unwrap_or_default()));
    if page * size >= items.len() {
        return response;
    }
    let kept = request.raw_query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
    let query: String = kept.map(|pair| format!("{pair}&")).collect();
    with_header(
        response,
        "link",
        &format!("<{}{path}?{query}page={}>; rel=\"next\"", request.api_url(), page + 1),
    )
}
