//! What one agent did, boiled down to the entries of a policy.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_github::Hosts;
use sandbox_policies::call::{self, Effect, Place, Protocol};
use sandbox_policies::{Operation, Repository};
use sandbox_receipts::text::shorten;
use sandbox_receipts::{Call, Decision};
use serde_json::Value;

use crate::policy::replay::{Replay, host_entry};

#[derive(Default)]
pub struct Usage {
    /// The effective policy of its latest run, for what receipts cannot show.
    pub settings: Value,
    pub admitted: u64,
    /// Each operation, with the repositories where it was used.
    pub operations: BTreeMap<Operation, BTreeSet<Repository>>,
    /// Operations that were used only as part of a broader one, which admits them.
    pub parts: BTreeSet<Operation>,
    /// Reads that the catalogue does not know.
    pub paths: BTreeSet<String>,
    pub repos: BTreeSet<Repository>,
    pub branches: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    pub public_reads: bool,
    pub graphql: bool,
    /// How often each thing was refused, by reason, thing and repository.
    pub refused: BTreeMap<[String; 3], u64>,
}

impl Usage {
    pub fn with_settings(settings: Value) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn add(&mut self, recorded: &Call, hosts: &Hosts) {
        let replay = Replay::of(recorded, hosts);
        if recorded.decision == Decision::Refuse {
            return self.add_refusal(recorded, replay);
        }
        let Some(replay) = replay else { return };
        self.admitted += 1;
        match replay {
            Replay::Host(name, port) => self.hosts.extend([host_entry(&name, port)]),
            Replay::GitHub(_) if recorded.rule.as_deref() == Some("public_reads") => self.public_reads = true,
            Replay::GitHub(call) => self.add_actions(&call),
        }
    }

    fn add_actions(&mut self, call: &call::Call) {
        self.graphql |= call.protocol == Protocol::Graphql;
        for action in &call.actions {
            let repository =
                if let Place::Repository(repository) = &action.place { Some(repository) } else { None };
            self.repos.extend(repository.cloned());
            match (action.operation, action.part_of) {
                (Some(part), Some(whole)) if call.operation() == Some(whole) => self.parts.extend([part]),
                (Some(operation), _) => {
                    self.operations.entry(operation).or_default().extend(repository.cloned())
                }
                // A rule would read a star in the agent's path as a wildcard.
                (None, _) => self.paths.extend(call.path.clone().filter(|path| is_literal(path))),
            }
            for effect in &action.effects {
                if let Effect::Commit { branch, .. } = effect {
                    self.branches.extend(branch.as_branch().map(str::to_owned));
                }
            }
        }
    }

    fn add_refusal(&mut self, recorded: &Call, replay: Option<Replay>) {
        let what = match replay {
            Some(Replay::Host(name, port)) => host_entry(&name, port),
            Some(Replay::GitHub(call)) if call.operation().is_some() => {
                let operations = call.actions.iter().filter_map(|action| Some(action.operation?.name()));
                let refs = recorded.actions.iter().flat_map(|action| &action.refs).map(String::as_str);
                operations.chain(refs).collect::<Vec<_>>().join(" ")
            }
            _ => recorded.request(),
        };
        let repository = recorded.repository.clone().unwrap_or_default();
        let mut key = [recorded.grounds().to_owned(), shorten(&what, 100).into_owned(), repository];
        if self.refused.len() >= LISTED_REFUSALS && !self.refused.contains_key(&key) {
            (key[1], key[2]) = ("others".into(), String::new());
        }
        *self.refused.entry(key).or_default() += 1;
    }

    /// The rules for `allow`. Where an operation was used in only some repositories, paths say which.
    pub fn rules(&self, has_repos: bool) -> BTreeSet<String> {
        let mut rules: BTreeSet<_> = self.paths.iter().map(|path| format!("GET {path}")).collect();
        for (&operation, used_in) in &self.operations {
            let narrow: Option<Vec<_>> = match used_in.len() {
                0 if !has_repos => path_rule(operation, None).map(|rule| vec![rule]),
                some if (1..self.repos.len()).contains(&some) => {
                    used_in.iter().map(|it| path_rule(operation, Some(it))).collect()
                }
                _ => None,
            };
            rules.extend(narrow.unwrap_or_else(|| vec![operation.to_string()]));
        }
        rules
    }

    /// What an admitted operation would bring with it, and was not used.
    pub fn denials(&self) -> Vec<&'static str> {
        let is_used = |it: &Operation| self.operations.contains_key(it) || self.parts.contains(it);
        PARTS
            .iter()
            .filter(|(whole, part)| is_used(whole) && !is_used(part))
            .map(|(_, part)| part.name())
            .collect()
    }
}

/// The operation's route as a rule, if one can say the same as its name.
fn path_rule(operation: Operation, repository: Option<&Repository>) -> Option<String> {
    let mut path =
        operation.path().filter(|path| !operation.is_sensitive() && !path.contains("{+"))?.to_owned();
    if let Some(repository) = repository {
        path = format!("/repos/{repository}{}", path.strip_prefix("/repos/{owner}/{repo}")?);
    }
    let segments: Vec<_> = path.split('/').map(|part| if part.contains('{') { "*" } else { part }).collect();
    Some(format!("{} {}", operation.method()?, segments.join("/")))
}

fn is_literal(path: &str) -> bool {
    !path.contains(['*', '{']) && !path.to_ascii_lowercase().contains("%2a")
}

const LISTED_REFUSALS: usize = 100;
const PARTS: [(Operation, Operation); 3] = [
    (Operation::named("issues/update"), Operation::named("issues/close")),
    (Operation::named("pulls/update"), Operation::named("pulls/close")),
    (Operation::named("pulls/create-review"), Operation::named("pulls/approve")),
];
