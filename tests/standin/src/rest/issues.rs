//! Issues, with their comments, labels and assignees. Pull requests share all of these.

use serde_json::{Value, json};

use super::{Visit, is, merge, no_content, objects};
use crate::message::{Response, json};

pub fn handle(visit: &mut Visit<'_>, method: &str, rest: &[&str]) -> Option<Response> {
    let body = visit.request.json();
    Some(match (method, rest) {
        ("GET", ["issues"]) => {
            let state = visit.request.query("state").unwrap_or("open".into());
            visit.list("issues", |issue| state == "all" || issue["state"] == *state)
        }
        ("POST", ["issues"]) => {
            let number = visit.repository().next_number();
            let issue = visit.model.new_object(
                "issues",
                json!({ "number": number, "state": "open", "body": null, "labels": [], "assignees": [] }),
            );
            visit.repository().all("issues").push(issue);
            json(201, &update(visit, &number.to_string(), &body)?)
        }
        (_, ["issues", "comments", id]) => visit.one(method, "comments", "id", id)?,
        (_, ["issues", "comments", id, "reactions"]) => {
            visit.children(method, "reactions", "comment_id", id)?
        }
        ("GET" | "PATCH", ["issues", number]) => json(200, &update(visit, number, &body)?),
        (_, ["issues", number, kind @ ("comments" | "reactions" | "timeline")]) => {
            update(visit, number, &Value::Null)?;
            visit.children(method, kind, "issue_number", number)?
        }
        (_, ["issues", number, key @ ("labels" | "assignees"), name @ ..]) => {
            let current = update(visit, number, &Value::Null)?[key].take();
            let given = body
                .as_array()
                .or(body[key].as_array())
                .cloned()
                .unwrap_or_else(|| name.iter().map(|it| json!(it)).collect());
            let mut names: Vec<Value> =
                current.as_array()?.iter().map(|it| it[member(key)].clone()).collect();
            names.retain(|name| method != "PUT" && !given.contains(name));
            names.extend(given.into_iter().filter(|_| method != "DELETE"));
            let mut issue = update(visit, number, &json!({ *key: names }))?;
            json(200, &if *key == "labels" { issue[key].take() } else { issue })
        }
        ("PUT" | "DELETE", ["issues", number, "lock"]) => {
            update(visit, number, &json!({ "locked": method == "PUT" })).map(|_| no_content())?
        }
        ("POST", ["issues", number, "sub_issues"]) => {
            let mut children =
                update(visit, number, &Value::Null)?["sub_issue_ids"].as_array().cloned().unwrap_or_default();
            children.push(body["sub_issue_id"].clone());
            json(201, &update(visit, number, &json!({ "sub_issue_ids": children }))?)
        }
        ("GET", ["issues", number, "sub_issues"]) => {
            let children =
                update(visit, number, &Value::Null)?["sub_issue_ids"].as_array().cloned().unwrap_or_default();
            let all = visit.model.everywhere("issues").filter(|(_, issue)| children.contains(&issue["id"]));
            visit.page(
                &all.map(|(home, issue)| objects::show(visit.request, home, "issues", issue))
                    .collect::<Vec<_>>(),
            )
        }
        ("GET", [kind @ ("labels" | "milestones")]) => visit.list(kind, |_| true),
        ("POST", ["labels"]) => visit.create("labels", json!({ "color": "ededed", "description": null })),
        (_, ["labels", name]) => visit.one(method, "labels", "name", name)?,
        _ => return None,
    })
}

/// Applies changes to an issue or a pull request, and shows it as an issue.
fn update(visit: &mut Visit<'_>, number: &str, changes: &Value) -> Option<Value> {
    let mut changes = changes.clone();
    for key in ["labels", "assignees"] {
        let known = visit.repository().all(key).clone();
        for name in changes
            .get_mut(key)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|it| it.is_string())
        {
            let found = known.iter().find(|object| object[member(key)] == *name).cloned();
            *name = found.unwrap_or_else(|| json!({ member(key): name, "node_id": format!("{key}_{}", name.as_str().unwrap_or_default()), "color": "ededed" }));
        }
    }
    let is_pull = visit.repository().all("pulls").iter().any(|pull| is(&pull["number"], number));
    let object = visit.find(if is_pull { "pulls" } else { "issues" }, "number", number)?;
    merge(object, &changes);
    let mut object = object.clone();
    if is_pull {
        object["pull_request"] = json!({});
    }
    Some(visit.show("issues", &object))
}

fn member(key: &str) -> &'static str {
    if key == "labels" { "name" } else { "login" }
}
