//! Objects as GitHub shows them. The model holds no address, since that depends on the edition asked.

use serde_json::{Value, json};

use super::model::Repository;
use crate::message::Request;

pub fn repository(request: &Request, repository: &Repository) -> Value {
    let Repository { id, full_name, private, .. } = repository;
    let (owner, name) = full_name.split_once('/').unwrap_or_default();
    let web = format!("{}/{full_name}", request.web_url());
    json!({
        "id": id, "node_id": format!("R_{id}"), "name": name, "full_name": full_name, "private": private,
        "owner": { "login": owner }, "url": format!("{}/repos/{full_name}", request.api_url()), "default_branch": "main",
        "html_url": web, "clone_url": format!("{web}.git"), "temp_clone_token": if *private { "TEMPORARYCLONETOKEN" } else { "" },
    })
}

pub fn show(request: &Request, home: &Repository, kind: &str, object: &Value) -> Value {
    let (api, web) = (
        format!("{}/repos/{}", request.api_url(), home.full_name),
        format!("{}/{}", request.web_url(), home.full_name),
    );
    let mut shown = object.clone();
    let (id, number) = (&object["id"], &object["number"]);
    let text = |key: &str| object[key].as_str().unwrap_or_default();
    let (path, page) = match kind {
        "issues" => (format!("issues/{number}"), format!("issues/{number}")),
        "pulls" => (format!("pulls/{number}"), format!("pull/{number}")),
        "comments" => {
            (format!("issues/comments/{id}"), format!("issues/{}#issuecomment-{id}", object["issue_number"]))
        }
        "labels" => (format!("labels/{}", text("name")), format!("labels/{}", text("name"))),
        "releases" => (format!("releases/{id}"), format!("releases/tag/{}", text("tag_name"))),
        "assets" => (format!("releases/assets/{id}"), format!("releases/download/v1/{}", text("name"))),
        "runs" | "jobs" | "workflows" | "artifacts" => {
            (format!("actions/{kind}/{id}"), format!("actions/{kind}/{id}"))
        }
        _ => (format!("{kind}/{id}"), format!("{kind}/{id}")),
    };
    let url = format!("{api}/{path}");
    let extra = match kind {
        "issues" => json!({ "repository_url": api }),
        "pulls" => json!({ "issue_url": format!("{api}/issues/{number}") }),
        "comments" => json!({ "issue_url": format!("{api}/issues/{}", object["issue_number"]) }),
        "runs" => json!({ "jobs_url": format!("{url}/jobs"), "repository": repository(request, home) }),
        "assets" => json!({ "browser_download_url": format!("{web}/{page}") }),
        "releases" => {
            let uploads = url.replace("//api.", "//uploads.").replace("/api/v3/", "/api/uploads/");
            let own = home
                .collections
                .get("assets")
                .into_iter()
                .flatten()
                .filter(|asset| asset["release_id"] == *id);
            let assets: Value = own.map(|asset| show(request, home, "assets", asset)).collect();
            json!({ "upload_url": format!("{uploads}/assets{{?name,label}}"), "assets": assets, "published_at": object["created_at"] })
        }
        _ => Value::Null,
    };
    super::merge(&mut shown, &json!({ "url": url, "html_url": format!("{web}/{page}") }));
    super::merge(&mut shown, &extra);
    shown
}
