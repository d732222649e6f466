//! The objects that a dry run makes up, kept so that later calls can refer to them.

use std::collections::{HashMap, HashSet};

use sandbox_policies::call::{Fact, History, IssueId, Need, PullRequest};
use sandbox_policies::{InForce, Repository};
use serde_json::Value;

use super::ids::is_placeholder;

/// Objects by their REST paths, in lower case. Once it is full, new ones are not kept.
#[derive(Default)]
pub(super) struct Memory {
    objects: HashMap<String, Value>,
    size: usize,
}

impl Memory {
    /// Keeps only what has a placeholder id, so that no read of a real object is ever answered from here.
    pub fn remember(&mut self, path: &str, object: &Value) {
        if !path.rsplit('/').next().is_some_and(is_placeholder) || self.size >= CAPACITY {
            return;
        }
        let path = path.to_lowercase();
        self.size += object.to_string().len();
        // Every pull request is an issue too.
        if let Some((repository, number)) =
            path.rsplit_once("/pulls/").filter(|(_, rest)| !rest.contains('/'))
        {
            let mut issue = object.clone();
            issue["url"] = object["issue_url"].clone();
            self.objects.insert(format!("{repository}/issues/{number}"), issue);
        }
        self.objects.insert(path, object.clone());
    }

    pub fn recall(&self, path: &str) -> Option<&Value> {
        self.objects.get(&path.to_lowercase())
    }

    pub fn resolve(&self, policy: &InForce, need: &Need) -> Option<Fact> {
        match need {
            Need::PullRequest(repository, number) => {
                let pull = self.recall(&format!("/repos/{repository}/pulls/{number}"))?;
                let text = |pointer| Some(pull.pointer(pointer)?.as_str()?.to_owned());
                Some(Fact::PullRequest(PullRequest {
                    base: text("/base/ref")?,
                    head: text("/head/ref")?,
                    head_commit: text("/head/sha")?,
                    head_repository: Some(repository.clone()),
                    merges_automatically: false,
                    is_stacked: false,
                }))
            }
            Need::Issue(repository, id) => Some(Fact::Issue(repository.clone(), made_up_issue(*id)?)),
            Need::History(ref_move) if is_placeholder(&ref_move.to) => {
                let mut protected = self.paths_under(&ref_move.repository, &ref_move.to);
                let startup =
                    protected.iter().filter(|path| sandbox_common::startup::covers(path)).cloned().collect();
                protected.retain(|path| policy.agents().any(|agent| agent.protected_files.covers(path)));
                // Secrets were looked for when each blob and tree was written.
                Some(Fact::History(History { fast_forward: true, protected, startup, ..History::default() }))
            }
            _ => None,
        }
    }

    /// The paths that the made-up trees of a made-up commit and of its ancestors name.
    fn paths_under(&self, repository: &Repository, commit: &str) -> Vec<String> {
        let (mut paths, mut seen) = (Vec::new(), HashSet::new());
        let mut next = vec![(commit, String::new())];
        while let Some((id, folder)) = next.pop() {
            let find = |kind| self.recall(&format!("/repos/{repository}/git/{kind}/{id}"));
            let Some(object) = find("commits").or_else(|| find("trees")).filter(|_| seen.insert(id)) else {
                continue;
            };
            let items = |key| object.get(key).and_then(Value::as_array).into_iter().flatten();
            let same_level = items("parents")
                .map(|parent| &parent["sha"])
                .chain([&object["tree"]["sha"], &object["base_tree"]]);
            next.extend(same_level.filter_map(Value::as_str).map(|id| (id, folder.clone())));
            for entry in items("tree") {
                let path = format!("{folder}{}", entry["path"].as_str().unwrap_or_default());
                next.extend(entry["sha"].as_str().map(|id| (id, format!("{path}/"))));
                paths.push(path);
            }
        }
        paths
    }
}

/// In bytes of JSON.
const CAPACITY: usize = 4 << 20;

/// The placeholder, if `id` is one. It then stands for the issue's number too.
pub(super) fn made_up_issue(id: IssueId) -> Option<u64> {
    match id {
        IssueId::Number(id) | IssueId::Id(id) | IssueId::Comment(id) | IssueId::ReviewComment(id) => {
            is_placeholder(&id.to_string()).then_some(id)
        }
        IssueId::Unnamed => None,
    }
}
