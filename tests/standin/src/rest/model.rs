//! What the stand-in holds. REST and GraphQL read and write the same objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All repositories.
#[derive(Default, Serialize, Deserialize)]
pub struct Model {
    pub repositories: Vec<Repository>,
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

    /// An id that no object has.
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        50_000 + self.last_id
    }
}

impl Repository {
    /// The objects of one kind.
    pub fn all(&mut self, kind: &str) -> &mut Vec<Value> {
        self.collections.entry(kind.into()).or_default()
    }
}
