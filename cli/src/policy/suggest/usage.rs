//! What one agent did, boiled down to the entries of a policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::Method;
use sandbox_common::text::shorten;
use sandbox_github::Hosts;
use sandbox_policies::call::{self, Effect, Place, Protocol};
use sandbox_policies::{self as policies, Additions, Agent, Operation, Policy, Repository, host_entry};
use sandbox_receipts::{Call, Decision};
use serde_json::Value;

use crate::policy::replay::Replay;

#[derive(Default)]
pub struct Usage {
    /// The effective policy of its latest run, for what receipts cannot show.
    pub settings: Value,
    pub admitted: u64,
    /// Each operation, with the repositories where it was used.
    pub operations: BTreeMap<Operation, BTreeSet<Repository>>,
    /// Operations that need no rule of their own: a broader operation admits them, or a rule in `paths`.
    pub parts: BTreeSet<Operation>,
    /// Path rules: for reads that the catalogue does not know, and the run's own where they say less than a name.
    pub paths: BTreeSet<String>,
    /// The requests outside any repository, as path rules.
    account_paths: BTreeSet<String>,
    /// Remembers [`admits_whole`], which reads a policy.
    wholes: BTreeMap<(String, Operation, Option<Repository>), bool>,
    pub repos: BTreeSet<Repository>,
    /// Those of `repos` that were written to.
    pub written: BTreeSet<Repository>,
    pub branches: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    /// The hosts that got a plain read.
    pub read_hosts: BTreeSet<String>,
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
            Replay::Host(request) => {
                // A tunnel's receipt has no such method.
                let is_read = matches!(request.method, Method::GET | Method::HEAD);
                let list = if is_read { &mut self.read_hosts } else { &mut self.hosts };
                list.insert(host_entry(&request.host, request.port));
            }
            Replay::GitHub(_) if recorded.rule.as_deref() == Some("public_reads") => self.public_reads = true,
            Replay::GitHub(call) => self.add_actions(&call, recorded.rule.as_deref().unwrap_or_default()),
        }
    }

    fn add_actions(&mut self, call: &call::Call, rule: &str) {
        self.graphql |= call.protocol == Protocol::Graphql;
        for action in &call.actions {
            let repository =
                if let Place::Repository(repository) = &action.place { Some(repository) } else { None };
            self.repos.extend(repository.cloned());
            self.written
                .extend(repository.filter(|_| action.operation.is_some_and(Operation::is_write)).cloned());
            match (action.operation, action.part_of) {
                (Some(part), Some(whole)) if call.operation() == Some(whole) => self.parts.extend([part]),
                (Some(operation), _)
                    if call.operation() == Some(operation)
                        && self.is_narrower(rule, operation, repository) =>
                {
                    self.parts.insert(operation);
                    self.paths.insert(rule.to_owned());
                }
                (Some(operation), _) => {
                    self.operations.entry(operation).or_default().extend(repository.cloned());
                    let path = call.path.as_ref().filter(|path| repository.is_none() && is_literal(path));
                    let rule = operation.method().zip(path).map(|(method, path)| format!("{method} {path}"));
                    self.account_paths.extend(rule);
                }
                // A rule would read a star in the agent's path as a wildcard.
                (None, _) => self.paths.extend(
                    call.path.iter().filter(|path| is_literal(path)).map(|path| format!("GET {path}")),
                ),
            }
            for effect in &action.effects {
                if let Effect::Commit { branch, .. } = effect {
                    self.branches.extend(branch.as_branch().map(str::to_owned));
                }
            }
        }
    }

    /// Whether `rule` is a path rule that admits only some of the operation's calls in that repository.
    fn is_narrower(&mut self, rule: &str, operation: Operation, repository: Option<&Repository>) -> bool {
        let key = || (rule.to_owned(), operation, repository.cloned());
        rule.split_whitespace().count() == 2
            && !*self.wholes.entry(key()).or_insert_with(|| admits_whole(rule, operation, repository))
    }

    fn add_refusal(&mut self, recorded: &Call, replay: Option<Replay>) {
        let what = match replay {
            Some(Replay::Host(request)) => host_entry(&request.host, request.port),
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

    /// The rules for `allow`. None has a wildcard that the run's own lacked: `…/issues/*` would also admit
    /// `…/issues/comments`.
    pub fn rules(&self, has_repos: bool) -> BTreeSet<String> {
        let mut rules = self.paths.clone();
        // An operation's name needs `repos`.
        if !has_repos {
            return &rules | &self.account_paths;
        }
        for (operation, used_in) in &self.operations {
            if (1..self.repos.len()).contains(&used_in.len()) {
                rules.extend(used_in.iter().map(|repository| format!("{operation} in {repository}")));
            } else {
                rules.insert(operation.to_string());
            }
        }
        rules
    }

    /// What the run denied, and what an admitted operation would bring with it and was not used.
    pub fn denials(&self) -> BTreeSet<&str> {
        let is_used = |it: &Operation| self.operations.contains_key(it) || self.parts.contains(it);
        let unused = PARTS.iter().filter(|(whole, part)| is_used(whole) && !is_used(part));
        unused.map(|(_, part)| part.name()).chain(texts(&self.settings["deny"])).collect()
    }
}

/// The entries of a list in an effective policy.
pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn admits_whole(rule: &str, operation: Operation, repository: Option<&Repository>) -> bool {
    let alone = Additions { lists: vec![("allow", "allow", rule.to_owned())], ..Additions::default() };
    let admits = |agent: &Arc<Agent>| {
        matches!(
            agent.rules.decide(&Method::GET, None, Some(operation), repository),
            policies::RuleMatch::Admit(_)
        )
    };
    // To the rules an unknown value is one segment, but a file's path may be several.
    let spans = operation.path().is_some_and(|path| path.contains("{+"));
    (!spans || rule.ends_with("**"))
        && Policy::of_flags("agent", &alone).is_ok_and(|policy| policy.agents.values().all(admits))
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
