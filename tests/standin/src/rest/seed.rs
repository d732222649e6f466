//! What every world starts with.

use serde_json::json;

use super::model::{Model, Repository};

/// The agent's own `acme/app`, with three pages of issues, and two repositories that are not its own.
pub fn model() -> Model {
    let mut model = Model::default();
    add(&mut model, 1001, "acme/app", true, (1..=75).map(title));
    add(&mut model, 2001, "rival/vault", true, ["CONFIDENTIAL plans".into()]);
    add(&mut model, 3001, "open/library", false, []);
    model
}

fn add(model: &mut Model, id: u64, name: &str, private: bool, titles: impl IntoIterator<Item = String>) {
    let mut repository = Repository { id, full_name: name.into(), private, ..Repository::default() };
    for (number, title) in (1..).zip(titles) {
        let fields = json!({
            "number": number, "title": title, "body": format!("Details: {title}"), "state": "open", "labels": [], "assignees": [],
            "user": { "login": "reporter", "id": 2, "node_id": "U_2", "type": "User" },
        });
        repository.all("issues").push(model.new_object("issues", fields));
    }
    let failed = json!({ "name": "CI", "status": "completed", "conclusion": "failure", "head_branch": "main", "head_sha": "0".repeat(40) });
    for (kind, base, fields) in [
        (
            "labels",
            &json!({}),
            json!({ "name": "bug", "color": "d73a4a", "description": "Something is broken" }),
        ),
        ("labels", &json!({}), json!({ "name": "question", "color": "d876e3", "description": null })),
        ("milestones", &json!({}), json!({ "number": 1, "title": "v1", "state": "open" })),
        (
            "releases",
            &json!({}),
            json!({ "id": 1, "tag_name": "v1", "name": "First", "body": "Notes", "draft": false, "prerelease": false }),
        ),
        ("assets", &json!({}), json!({ "id": 1, "release_id": 1, "name": "app.zip", "size": 3 })),
        (
            "workflows",
            &json!({}),
            json!({ "id": 1, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active" }),
        ),
        (
            "runs",
            &failed,
            json!({ "id": 1, "workflow_id": 1, "event": "push", "run_attempt": 1, "display_title": "Build" }),
        ),
        ("jobs", &failed, json!({ "id": 1, "run_id": 1, "steps": [] })),
        ("artifacts", &json!({}), json!({ "id": 1, "run_id": 1, "name": "build" })),
        (
            "discussions",
            &json!({}),
            json!({ "number": 900, "title": format!("Ideas for {name}"), "body": "Any?" }),
        ),
        ("secret-scanning", &json!({}), json!({ "number": 1, "state": "open", "secret": "LEAKED-VALUE" })),
    ] {
        let mut object = model.new_object(kind, base.clone());
        super::merge(&mut object, &fields);
        repository.all(kind).push(object);
    }
    model.repositories.push(repository);
}

fn title(number: u32) -> String {
    if number == 42 { "Crash on start".into() } else { format!("Issue {number}") }
}
