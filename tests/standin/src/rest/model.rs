//! What the stand-in holds. REST and GraphQL read and write the same objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// All repositories.
#[derive(Default, Serialize, Deserialize)]
pub struct Model {
    pub repositories: Vec<Repository>,
    pub gists: Vec<Value>,
    last_id: u64,
}

/// One repository.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repository {
    pub id: u64,
    pub full_name: String,
    pub former_names: Vec<String>,
    pub private: bool,
    /// Objects in REST's shape, by kind: `issues`, `comments` and so on.
    pub collections: BTreeMap<String, Vec<Value>>,
}

impl Model {
    /// The repository that has, or once had, this name.
    pub fn named(&mut self, name: &str) -> Option<&mut Repository> {
        self.repositories.iter_mut().find(|repository| {
            let mut names = repository.former_names.iter().chain([&repository.full_name]);
            names.any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    /// The objects of one kind in all repositories.
    pub fn everywhere(&self, kind: &str) -> impl Iterator<Item = (&Repository, &Value)> {
        self.repositories
            .iter()
            .flat_map(move |home| home.collections.get(kind).into_iter().flatten().map(move |it| (home, it)))
    }

    /// An object with `fields`, and with what every object has. It is not stored yet.
    pub fn new_object(&mut self, kind: &str, fields: Value) -> Value {
        let id = self.next_id();
        let prefix = match kind {
            "issues" => "I",
            "pulls" => "PR",
            "comments" => "IC",
            "labels" => "LA",
            "milestones" => "MI",
            "releases" => "RE",
            other => other,
        };
        let mut object = json!({
            "id": id, "node_id": format!("{prefix}_{id}"), "created_at": TIME, "updated_at": TIME,
            "user": { "login": "operator", "id": 1, "node_id": "U_1", "type": "User" },
        });
        super::merge(&mut object, &fields);
        object
    }

    /// An id that no object has.
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        50_000 + self.last_id
    }
}

impl Repository {
    /// The number of the next issue or pull request.
    pub fn next_number(&mut self) -> usize {
        self.all("issues").len() + self.all("pulls").len() + 1
    }

    /// The objects of one kind.
    pub fn all(&mut self, kind: &str) -> &mut Vec<Value> {
        self.collections.entry(kind.into()).or_default()
    }
}

const TIME: &str = "2026-01-05T09:00:00Z";
