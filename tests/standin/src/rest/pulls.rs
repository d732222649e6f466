//! Pull requests, whose branches are real.

use serde_json::{Value, json};

use super::{Visit, merge, objects};
use crate::git;
use crate::message::{Response, error, json, respond};

pub fn handle(visit: &mut Visit<'_>, method: &str, rest: &[&str]) -> Option<Response> {
    let ["pulls", rest @ ..] = rest else { return None };
    let (mut body, bare) = (visit.request.json(), git::open(visit.github, visit.repository().id));
    let branch = |pull: &Value, side: &str| pull[side]["ref"].as_str().unwrap_or_default().to_owned();
    // A request names a branch, and a pull request holds an object for it.
    for side in ["base", "head"] {
        if let Some(name) = body[side].as_str().map(|name| name.rsplit(':').next().unwrap_or(name).to_owned())
        {
            if bare.resolve(&format!("refs/heads/{name}")).is_none() {
                return Some(error(422, "Validation Failed: no such branch"));
            }
            body[side] = json!({ "ref": name });
        }
    }
    Some(match (method, rest) {
        ("GET", []) => {
            let state = visit.request.query("state").unwrap_or("open".into());
            let pulls = visit.select("pulls", |pull| state == "all" || pull["state"] == *state);
            let pulls: Option<Vec<_>> =
                pulls.iter().map(|pull| update(visit, &pull["number"].to_string(), &Value::Null)).collect();
            visit.page(&pulls?)
        }
        ("POST", []) => {
            let number = visit.repository().next_number();
            let fields = json!({
                "number": number, "state": "open", "body": null, "draft": false, "merged": false, "mergeable": true,
                "auto_merge": null, "labels": [], "assignees": [], "requested_reviewers": [], "requested_teams": [],
            });
            let pull = visit.model.new_object("pulls", fields);
            visit.repository().all("pulls").push(pull);
            json(201, &update(visit, &number.to_string(), &body)?)
        }
        (_, ["comments", id]) => visit.one(method, "review_comments", "id", id)?,
        ("GET", [number])
            if visit
                .request
                .header("accept")
                .is_some_and(|it| it.contains(".diff") || it.contains(".patch")) =>
        {
            let pull = update(visit, number, &Value::Null)?;
            respond(
                200,
                "text/plain",
                bare.text(&["diff", &format!("{}...{}", branch(&pull, "base"), branch(&pull, "head"))])?,
            )
        }
        ("GET" | "PATCH", [number]) => json(200, &update(visit, number, &body)?),
        ("PUT", [number, action @ ("merge" | "merge-async" | "update-branch")]) => {
            let pull = update(visit, number, &Value::Null)?;
            let (into, from, pin) = if *action == "update-branch" {
                ("head", "base", "expected_head_sha")
            } else {
                ("base", "head", "sha")
            };
            if !body[pin].is_null() && body[pin] != pull["head"]["sha"] {
                return Some(error(409, "Head branch was modified"));
            }
            let commit = bare.merge(&branch(&pull, into), &branch(&pull, from), "Merge")?;
            if into == "head" {
                return Some(json(202, &json!({ "message": "Updating pull request branch." })));
            }
            update(visit, number, &json!({ "merged": true, "state": "closed" }))?;
            json(
                200,
                &json!({ "sha": commit, "merged": true, "message": "Pull Request successfully merged" }),
            )
        }
        ("GET", [number, "files"]) => {
            let pull = update(visit, number, &Value::Null)?;
            let names = bare.text(&[
                "diff",
                "--name-only",
                &format!("{}...{}", branch(&pull, "base"), branch(&pull, "head")),
            ])?;
            visit.page(
                &names
                    .lines()
                    .map(|name| json!({ "filename": name, "status": "modified" }))
                    .collect::<Vec<_>>(),
            )
        }
        ("GET", [_, "commits"]) => visit.page(&[]),
        (_, [number, "reviews"]) => visit.children(method, "reviews", "pull_number", number)?,
        (_, [number, "comments"] | [number, "comments", _, "replies"]) => {
            visit.children(method, "review_comments", "pull_number", number)?
        }
        ("POST", [number, "requested_reviewers"]) => {
            let reviewers: Value = body["reviewers"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|login| json!({ "login": login }))
                .collect();
            json(201, &update(visit, number, &json!({ "requested_reviewers": reviewers }))?)
        }
        _ => return None,
    })
}

/// Applies changes to a pull request, and shows it with the commits that its branches are at now.
fn update(visit: &mut Visit<'_>, number: &str, changes: &Value) -> Option<Value> {
    let home = objects::repository(visit.request, visit.repository());
    let bare = git::open(visit.github, visit.repository().id);
    let pull = visit.find("pulls", "number", number)?;
    merge(pull, changes);
    let mut pull = pull.clone();
    for side in ["base", "head"] {
        pull[side]["sha"] = json!(bare.resolve(pull[side]["ref"].as_str()?));
        if pull[side].get("repo").is_none() {
            pull[side]["repo"] = home.clone();
        }
    }
    Some(visit.show("pulls", &pull))
}
