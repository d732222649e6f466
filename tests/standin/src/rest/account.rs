//! What crosses repositories, or lies in none: the user, search, notifications and gists.

use serde_json::{Value, json};

use super::model::{Model, Repository};
use super::{counted, is, merge, no_content, objects, page};
use crate::message::{Request, Response, json, with_header};

pub fn handle(model: &mut Model, request: &Request, method: &str, path: &[&str]) -> Option<Response> {
    let body = request.json();
    let issues = |model: &Model| -> Vec<Value> {
        model.everywhere("issues").map(|(home, it)| objects::show(request, home, "issues", it)).collect()
    };
    let thread = |home: &Repository| json!({ "id": home.id.to_string(), "repository": objects::repository(request, home), "subject": { "title": home.full_name } });
    Some(match (method, path) {
        ("GET", []) => {
            let templates =
                json!({ "repository_url": format!("{}/repos/{{owner}}/{{repo}}", request.api_url()) });
            with_header(json(200, &templates), "x-oauth-scopes", "repo, read:org")
        }
        ("GET", ["meta"]) => json(200, &json!({ "installed_version": "3.19.0" })),
        ("GET" | "PATCH", ["orgs", _, "teams", _] | ["organizations", _, "team", _]) => json(
            200,
            &json!({ "slug": "core", "url": format!("{}/organizations/9/team/8", request.api_url()) }),
        ),
        ("GET", ["user"]) => json(200, &json!({ "login": OPERATOR, "id": 1, "node_id": "U_1" })),
        ("GET", ["users", login]) => json(200, &json!({ "login": login, "id": 2, "node_id": "U_2" })),
        ("GET", ["rate_limit"]) => {
            let rate = json!({ "limit": 5000, "remaining": 5000, "used": 0, "reset": 2_000_000_000 });
            json(200, &json!({ "rate": rate, "resources": { "core": rate } }))
        }
        ("GET", ["user", "repos"] | ["orgs" | "organizations", _, "repos"]) => {
            let all: Vec<_> = model.repositories.iter().map(|it| objects::repository(request, it)).collect();
            page(request, if path[0] == "user" { "/user/repos" } else { "/organizations/9/repos" }, &all)
        }
        ("POST", ["user", "repos"]) => create(model, request, None, body["name"].as_str()?),
        ("POST", ["orgs", owner, "repos"]) => create(model, request, Some(owner), body["name"].as_str()?),
        ("GET", ["issues"]) => page(request, "/issues", &issues(model)),
        ("GET", ["notifications"]) => json(200, &model.repositories.iter().map(thread).collect()),
        (_, ["notifications", "threads", id]) => {
            let home = model.repositories.iter().find(|it| it.id.to_string() == *id)?;
            if method == "GET" { json(200, &thread(home)) } else { no_content() }
        }
        ("GET", ["search", kind]) => counted("items", search(model, request, kind)),
        ("GET", ["gists"]) => json(200, &json!(model.gists)),
        ("POST", ["gists"] | ["gists", _, "comments"]) => {
            let mut created = model.new_object("gists", body);
            created["id"] = created["id"].to_string().into();
            model.gists.push(created.clone());
            json(201, &created)
        }
        ("GET", ["gists", _, "comments"]) => {
            json(200, &model.gists.iter().filter(|it| it["body"].is_string()).cloned().collect())
        }
        (_, ["gists", id]) => {
            let gist = model.gists.iter_mut().find(|gist| is(&gist["id"], id))?;
            merge(gist, &body);
            json(200, gist)
        }
        _ => return None,
    })
}

pub fn create(model: &mut Model, request: &Request, owner: Option<&str>, name: &str) -> Response {
    let created = Repository {
        id: model.next_id(),
        full_name: format!("{}/{name}", owner.unwrap_or(OPERATOR)),
        ..Repository::default()
    };
    let reply = json(201, &objects::repository(request, &created));
    model.repositories.push(created);
    reply
}

/// With no scope a search covers everything. Several are joined with OR, but for issues with AND, unless
/// the query says OR or the older syntax is asked for.
fn search(model: &Model, request: &Request, kind: &str) -> Vec<Value> {
    let query = request.query("q").unwrap_or_default().to_lowercase();
    let terms: Vec<&str> =
        query.split([' ', '(', ')', '"']).filter(|term| !matches!(*term, "" | "or")).collect();
    let scopes: Vec<&str> = terms
        .iter()
        .filter_map(|term| ["repo:", "user:", "org:"].iter().find_map(|it| term.strip_prefix(it)))
        .collect();
    let needs_all = kind == "issues"
        && request.query("advanced_search").is_none_or(|it| it != "false")
        && !query.contains(" or ");
    let is_in_scope = |home: &Repository| {
        let covers = |it: &&str| home.full_name == *it || home.full_name.starts_with(&format!("{it}/"));
        if needs_all || scopes.is_empty() { scopes.iter().all(covers) } else { scopes.iter().any(covers) }
    };
    let holds_words = |item: &Value| {
        let text = item.to_string().to_lowercase();
        terms.iter().filter(|term| !term.contains(':')).all(|word| text.contains(word))
    };
    let found = model.repositories.iter().filter(|home| is_in_scope(home)).flat_map(|home| match kind {
        "issues" => home.collections.get("issues").into_iter().flatten().map(|it| objects::show(request, home, "issues", it)).collect(),
        "repositories" => vec![objects::repository(request, home)],
        _ => vec![json!({ "name": "README.md", "path": "README.md", "repository": objects::repository(request, home) })],
    });
    found.filter(holds_words).collect()
}

const OPERATOR: &str = "operator";
