//! `approval`: which writes ask, and whom.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Choice;
use crate::{Operation, Patterns, Repository};

/// How a write is approved, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApprovalMode {
    /// It needs no approval.
    Skip,
    /// The decision model may clear it.
    Auto,
    /// A person approves its operation in its repository, once a run.
    Once,
    /// A person approves each.
    Ask,
}

impl Choice for ApprovalMode {
    const ALL: &[(&str, Self)] =
        &[("ask", Self::Ask), ("once", Self::Once), ("auto", Self::Auto), ("skip", Self::Skip)];
}

/// The modes of one agent.
#[derive(Clone, Debug, Default)]
pub struct ApprovalModes {
    pub(crate) default: Vec<Limited>,
    pub(crate) by_operation: BTreeMap<Operation, Vec<Limited>>,
}

/// A mode, and the repositories where it holds. With none, it holds everywhere.
#[derive(Clone, Debug)]
pub(crate) struct Limited {
    pub mode: ApprovalMode,
    pub repos: Patterns,
}

impl ApprovalModes {
    /// Whether `operation` has an entry of its own.
    pub fn names(&self, operation: Operation) -> bool {
        self.by_operation.contains_key(&operation)
    }

    /// Whether any write may be left to the decision model.
    pub fn uses_model(&self) -> bool {
        self.by_operation.values().flatten().chain(&self.default).any(|it| it.mode == ApprovalMode::Auto)
    }

    /// The mode of one write. `does_more` says that its input goes beyond the plain operation.
    pub fn mode(
        &self,
        operation: Operation,
        repository: Option<&Repository>,
        does_more: bool,
    ) -> ApprovalMode {
        let first = |modes: &[Limited]| {
            let holds = |it: &&Limited| {
                !it.repos.is_bounded() || repository.is_some_and(|name| it.repos.contains(name.as_str()))
            };
            modes.iter().find(holds).map(|it| it.mode)
        };
        let named = self.by_operation.get(&operation).and_then(|modes| first(modes));
        named.unwrap_or_else(|| match first(&self.default) {
            Some(ApprovalMode::Auto) if does_more || !operation.is_low_risk() => ApprovalMode::Ask,
            mode => mode.unwrap_or(ApprovalMode::Ask),
        })
    }

    /// The most lenient mode that `operation` has in some repository.
    pub(super) fn weakest(&self, operation: Operation) -> ApprovalMode {
        let named = self.by_operation.get(&operation).map_or(&[][..], Vec::as_slice);
        let modes = || named.iter().chain(&self.default);
        let reachable = modes().position(|it| !it.repos.is_bounded()).map_or(usize::MAX, |last| last + 1);
        modes().take(reachable).map(|it| it.mode).min().unwrap_or(ApprovalMode::Ask)
    }

    pub(super) fn to_json(&self) -> Value {
        let one = |it: &Limited| match it.repos.patterns() {
            [] => json!(it.mode.word()),
            repos => json!({ "mode": it.mode.word(), "repos": repos }),
        };
        let entry = |modes: &[Limited]| match modes {
            [] => json!("ask"),
            [only] if !only.repos.is_bounded() => one(only),
            _ => modes.iter().map(one).collect(),
        };
        let named = self.by_operation.iter().map(|(operation, modes)| (operation.name(), entry(modes)));
        [("default", entry(&self.default))].into_iter().chain(named).collect()
    }
}
