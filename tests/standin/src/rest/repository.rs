//! The repository itself, its releases, its checks and its workflow runs.

use serde_json::{Value, json};

use super::{Visit, account, counted, is, no_content, objects};
use crate::git;
use crate::message::{Response, json};

pub fn handle(visit: &mut Visit<'_>, method: &str, rest: &[&str]) -> Option<Response> {
    let (request, body) = (visit.request, visit.request.json());
    Some(match (method, rest) {
        ("GET" | "PATCH", []) => json(200, &objects::repository(request, visit.repository())),
        ("DELETE", []) => {
            visit.model.repositories.remove(visit.index);
            no_content()
        }
        ("POST", ["forks"]) => {
            let own = visit.repository().full_name.rsplit('/').next()?.to_owned();
            account::create(
                visit.model,
                request,
                body["organization"].as_str(),
                body["name"].as_str().unwrap_or(&own),
            )
        }
        ("POST", ["releases"]) => {
            tag_if_published(visit, &body)?;
            visit.create(
                "releases",
                json!({ "draft": false, "prerelease": false, "name": null, "body": null }),
            )
        }
        ("GET", ["releases", "latest"]) => json(200, visit.select("releases", |_| true).last()?),
        ("GET", ["releases", "tags", tag]) => visit.one(method, "releases", "tag_name", tag)?,
        (_, ["releases", "assets", id]) => visit.one(method, "assets", "id", id)?,
        (_, ["releases", id]) => {
            let reply = visit.one(method, "releases", "id", id)?;
            let edited = |it: &Value| method == "PATCH" && it["id"].as_u64() == id.parse().ok();
            for release in visit.select("releases", edited) {
                tag_if_published(visit, &release)?;
            }
            reply
        }
        ("GET", ["releases", id, "assets"]) => visit.children(method, "assets", "release_id", id)?,
        ("POST", ["releases", id, "assets"]) => {
            let fields = json!({ "release_id": id.parse::<u64>().ok()?, "name": request.query("name"), "size": request.body.len(), "state": "uploaded" });
            visit.create("assets", fields)
        }
        ("GET", ["actions", "workflows"]) => counted("workflows", visit.select("workflows", |_| true)),
        ("GET", ["actions", "workflows", name]) => json(
            200,
            visit
                .select("workflows", |it| {
                    is(&it["id"], name) || it["path"].as_str().is_some_and(|it| it.ends_with(name))
                })
                .first()?,
        ),
        ("GET", ["actions", "runs"] | ["actions", "workflows", _, "runs"]) => {
            counted("workflow_runs", visit.select("runs", |_| true))
        }
        ("GET", ["actions", kind @ ("runs" | "jobs" | "artifacts"), id]) => {
            visit.one(method, kind, "id", id)?
        }
        ("GET", ["actions", "runs", id, .., kind @ ("jobs" | "artifacts")]) => {
            counted(kind, visit.select(kind, |it| is(&it["run_id"], id)))
        }
        ("POST", ["actions", "runs", _, "rerun" | "rerun-failed-jobs" | "cancel"]) => json(201, &json!({})),
        ("POST", ["actions", "workflows", _, "dispatches"]) => no_content(),
        ("GET", ["commits", .., "check-runs"]) => counted("check_runs", visit.select("jobs", |_| true)),
        ("GET", ["commits", .., "status"]) => json(
            200,
            &json!({ "state": "success", "total_count": 0, "statuses": visit.select("statuses", |_| true) }),
        ),
        ("GET", ["check-runs", _, "annotations"] | ["rules", "branches", ..]) => visit.page(&[]),
        ("POST", [kind @ ("statuses" | "deployments" | "hooks" | "keys"), ..]) => {
            visit.create(kind, json!({}))
        }
        ("POST", ["merge-upstream"]) => json(200, &json!({ "merge_type": "none" })),
        ("GET", [kind @ ("releases" | "hooks" | "keys" | "assignees")] | [kind, "alerts"]) => {
            visit.list(kind, |_| true)
        }
        ("GET", ["collaborators", _, "permission"]) => {
            json(200, &json!({ "permission": "write", "role_name": "write" }))
        }
        _ => return None,
    })
}

/// A draft has no tag until it is published.
fn tag_if_published(visit: &mut Visit<'_>, release: &Value) -> Option<()> {
    let bare = git::open(visit.github, visit.repository().id);
    let tag = format!("refs/tags/{}", release["tag_name"].as_str()?);
    if bare.resolve(&tag).is_none() && release["draft"] != true {
        bare.text(&["update-ref", &tag, release["target_commitish"].as_str().unwrap_or("main")])?;
    }
    Some(())
}
