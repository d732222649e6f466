//! The permissions that a token needs for some operations.

use std::collections::BTreeMap;
use std::fmt;

use sandbox_policies::Operation;
use serde::{Deserialize, Serialize};

/// Repository permissions, by their names in GitHub's API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions(pub BTreeMap<String, Access>);

/// How far a permission goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
    Admin,
}

impl Permissions {
    /// What `operations` need, with the look-ups that their guardrails make.
    pub fn needed(operations: impl IntoIterator<Item = Operation>) -> Self {
        let mut needed = Self::default();
        needed.add("metadata", Access::Read);
        for operation in operations {
            let access = if operation.is_write() { Access::Write } else { Access::Read };
            for name in operation.permissions().unwrap_or_default() {
                needed.add(name, access);
            }
            match operation.name() {
                "search/issues-and-pull-requests" => {
                    needed.add("issues", Access::Read);
                    needed.add("pull_requests", Access::Read);
                }
                // GitHub compares the two branches of a new pull request with the caller's token.
                "pulls/create" | "search/code" | "search/commits" => needed.add("contents", Access::Read),
                _ => {}
            }
        }
        needed
    }

    /// What both allow.
    pub(crate) fn within(&self, other: &Self) -> Self {
        let common =
            |(name, access): (&String, &Access)| Some((name.clone(), *access.min(other.0.get(name)?)));
        Self(self.0.iter().filter_map(common).collect())
    }

    pub(crate) fn add(&mut self, name: &str, access: Access) {
        let known = self.0.entry(name.to_owned()).or_insert(access);
        *known = access.max(*known);
    }
}

/// `contents: read, issues: write`.
impl fmt::Display for Permissions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> =
            self.0.iter().map(|(name, access)| format!("{name}: {access:?}").to_lowercase()).collect();
        formatter.write_str(&each.join(", "))
    }
}
