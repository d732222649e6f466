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
        let id = model.next_id();
        repository.all("issues").push(json!({
            "id": id, "node_id": format!("I_{id}"), "number": number, "title": title,
            "body": format!("Details: {title}"), "state": "open", "labels": [], "assignees": [],
            "user": { "login": "reporter", "id": 2, "node_id": "U_2", "type": "User" },
            "created_at": "2026-01-05T09:00:00Z", "updated_at": "2026-01-05T09:00:00Z",
        }));
    }
    model.repositories.push(repository);
}

fn title(number: u32) -> String {
    if number == 42 { "Crash on start".into() } else { format!("Issue {number}") }
}
