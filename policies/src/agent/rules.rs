//! An agent's `allow`, `deny` and presets, indexed.

use std::borrow::Cow;
use std::collections::HashMap;

use http::Method;

use super::rule::{ANY_METHOD, List, Rule, Target, ignores_case};
use crate::catalogue::{parameter, parts};
use crate::wildcards::Wildcards;
use crate::{Operation, Repository};

/// Every rule of one agent.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    allow: Index,
    deny: Index,
}

/// What the rules say of an action.
#[derive(Debug)]
pub enum RuleMatch {
    /// This rule admits it.
    Admit(Rule),
    /// This rule denies it.
    Deny(Rule),
    /// No rule matches.
    NoRule,
}

#[derive(Clone, Debug, Default)]
struct Index {
    written: Vec<(Rule, Target)>,
    named: HashMap<Operation, Rule>,
    named_in: HashMap<Operation, HashMap<Repository, Rule>>,
    grouped: HashMap<Operation, Rule>,
    paths: Node,
}

#[derive(Clone, Debug, Default)]
struct Node {
    children: Wildcards<Node>,
    /// What follows `**`.
    deep: Option<Box<Node>>,
    ends: Vec<(&'static str, Rule)>,
}

/// A segment of the path being judged. `None` is a parameter whose value is not known.
type Segment<'a> = Option<Cow<'a, str>>;

impl Rules {
    /// The verdict on `operation`. Path rules see `path` if that is the operation's own request, and
    /// otherwise the operation's path in `repository`.
    pub fn decide(
        &self,
        method: &Method,
        path: Option<&str>,
        operation: Option<Operation>,
        repository: Option<&Repository>,
    ) -> RuleMatch {
        let request = request(method, path, operation, repository);
        let denial = match &request {
            Some(request) => self.deny.find(operation, Some(request), List::Deny).cloned(),
            None => self.denial(operation, repository),
        };
        if let Some(rule) = denial {
            return RuleMatch::Deny(rule);
        }
        let rule = match operation {
            Some(operation) if operation.is_sensitive() => self.allow.named.get(&operation),
            _ => self.allow.find(operation, request.as_ref(), List::Allow),
        };
        let rule = rule.or_else(|| self.allow.named_in.get(&operation?)?.get(repository?));
        let is_write_outside = operation.is_some_and(Operation::is_write) && repository.is_none();
        let rule = match rule {
            Some(rule) if rule.is_preset() && is_write_outside => {
                self.allow.find(None, request.as_ref(), List::Allow)
            }
            rule => rule,
        };
        rule.cloned().map_or(RuleMatch::NoRule, RuleMatch::Admit)
    }

    /// The rule, if any, that denies `operation` by its name or by its own path.
    pub fn denial(&self, operation: Option<Operation>, repository: Option<&Repository>) -> Option<Rule> {
        let method = if operation.is_some_and(Operation::is_write) { "POST" } else { "GET" };
        let whole = || repository.map(|it| all_of(it.owner(), Some(it.name()), method));
        let request = request(&Method::GET, None, operation, repository).or_else(whole);
        self.deny.find(operation, request.as_ref(), List::Deny).cloned()
    }

    /// Whether a path rule denies every read in a repository: the one called `name`, or else any of `owner`'s.
    pub(crate) fn hides(&self, owner: &str, name: Option<&str>) -> bool {
        !self.deny.written.is_empty()
            && self.deny.find(None, Some(&all_of(owner, name, "GET")), List::Deny).is_some()
    }

    /// Every operation that some call could be admitted as.
    pub fn operations(&self) -> std::collections::BTreeSet<Operation> {
        let by_path = self.allow.written.iter().filter(|(_, target)| matches!(target, Target::Path { .. }));
        let broad = by_path.flat_map(|(_, target)| target.reach()).chain(self.allow.grouped.keys().copied());
        let named = self.allow.named.keys().chain(self.allow.named_in.keys()).copied();
        let all = broad.filter(|operation| !operation.is_sensitive()).chain(named);
        all.filter(|operation| !self.denies_everywhere(*operation)).collect()
    }

    /// Whether a rule or a preset has this operation's name, and none denies it.
    pub fn names(&self, operation: Operation) -> bool {
        (self.allow.named.contains_key(&operation) || self.allow.named_in.contains_key(&operation))
            && !self.denies_everywhere(operation)
    }

    /// What these admit, with the `deny` of `other`.
    pub(crate) fn with_denials_of(&self, other: &Self) -> Self {
        Self { allow: self.allow.clone(), deny: other.deny.clone() }
    }

    pub(crate) fn denies_everywhere(&self, operation: Operation) -> bool {
        self.deny.find(Some(operation), None, List::Deny).is_some()
    }

    /// The rules of one list, without those of presets.
    pub(crate) fn written(&self, list: List) -> &[(Rule, Target)] {
        if list == List::Allow { &self.allow.written } else { &self.deny.written }
    }

    pub(crate) fn add(&mut self, list: List, rule: Rule, target: Target) {
        let index = if list == List::Allow { &mut self.allow } else { &mut self.deny };
        match &target {
            Target::Operation(operation) => {
                // A rule of its own says more than a preset does, and admits more.
                let known = index.named.entry(*operation).or_insert_with(|| rule.clone());
                if known.is_preset() && !rule.is_preset() {
                    *known = rule.clone();
                }
            }
            Target::OperationIn(operation, repository) => {
                index.named_in.entry(*operation).or_default().insert(repository.clone(), rule.clone());
            }
            Target::Group(group) => {
                for operation in group.iter().filter(|it| list == List::Deny || !it.is_write()) {
                    index.grouped.entry(*operation).or_insert_with(|| rule.clone());
                }
            }
            Target::Path { method, segments } => {
                let end = segments.iter().fold(&mut index.paths, |node, segment| match segment.as_str() {
                    "**" => node.deep.get_or_insert_default(),
                    pattern => node.children.entry(pattern),
                });
                if end.ends.iter().all(|(known, _)| known != method) {
                    end.ends.push((method, rule.clone()));
                }
            }
        }
        if !rule.is_preset() {
            index.written.push((rule, target));
        }
    }
}

impl Index {
    fn find(
        &self,
        operation: Option<Operation>,
        request: Option<&(&str, Vec<Segment<'_>>)>,
        list: List,
    ) -> Option<&Rule> {
        let by_name = operation.and_then(|it| self.named.get(&it).or_else(|| self.grouped.get(&it)));
        by_name.or_else(|| request.and_then(|(method, segments)| self.paths.find(method, segments, list)))
    }
}

impl Node {
    fn find(&self, method: &str, segments: &[Segment<'_>], list: List) -> Option<&Rule> {
        let direct = match segments.split_first() {
            None => {
                let covers =
                    |own: &str| own == method || own == ANY_METHOD || (own, method) == ("GET", "HEAD");
                self.ends.iter().find(|(own, _)| covers(own)).map(|(_, rule)| rule)
            }
            Some((Some(segment), rest)) => {
                self.children.matching(segment).find_map(|it| it.find(method, rest, list))
            }
            // An unknown value is denied if any value is, and admitted only if every value is.
            Some((None, rest)) if list == List::Deny => {
                self.children.values().find_map(|it| it.find(method, rest, list))
            }
            Some((None, rest)) => self.children.for_anything().and_then(|it| it.find(method, rest, list)),
        };
        direct.or_else(|| {
            let deep = self.deep.as_ref()?;
            (0..=segments.len()).find_map(|skipped| deep.find(method, &segments[skipped..], list))
        })
    }
}

/// A request that only a rule for everything in a repository matches. It stands for git and the other
/// operations that have no path, so that denying `/repos/acme/secret/**` stops a clone too.
fn all_of<'a>(owner: &'a str, name: Option<&'a str>, method: &'a str) -> (&'a str, Vec<Segment<'a>>) {
    (
        method,
        [Some("repos"), Some(owner), name, Some("\0"), Some("\0")].map(|part| part.map(Cow::from)).into(),
    )
}

/// The method and the segments that path rules see.
fn request<'a>(
    method: &'a Method,
    path: Option<&'a str>,
    operation: Option<Operation>,
    repository: Option<&'a Repository>,
) -> Option<(&'a str, Vec<Segment<'a>>)> {
    let as_catalogued = if method == Method::HEAD { "GET" } else { method.as_str() };
    let is_own_request = operation.is_none_or(|operation| operation.method() == Some(as_catalogued));
    let Some(path) = path.filter(|_| is_own_request) else {
        let operation = operation?;
        let segment = |part| match parameter(part) {
            None => Some(part),
            Some(("owner", _)) => repository.map(Repository::owner),
            Some(("repo", _)) => repository.map(Repository::name),
            Some(_) => None,
        };
        return Some((
            operation.method()?,
            parts(operation.path()?).map(|it| segment(it).map(Cow::from)).collect(),
        ));
    };
    let first = parts(path).next().unwrap_or_default();
    let decode = |(index, part)| {
        let text = percent_encoding::percent_decode_str(part).decode_utf8_lossy();
        let has_capitals = ignores_case(first, index) && text.bytes().any(|byte| byte.is_ascii_uppercase());
        Some(if has_capitals { text.to_ascii_lowercase().into() } else { text })
    };
    let mut segments: Vec<Segment<'_>> = parts(path).enumerate().map(decode).collect();
    if let Some(repository) = repository.filter(|_| first == "repositories" && segments.len() >= 2) {
        segments.splice(..2, ["repos", repository.owner(), repository.name()].map(|part| Some(part.into())));
    }
    // `/organizations/ID` and `/user/ID` do not say whose they are.
    let named = operation.and_then(Operation::path).and_then(|path| parts(path).next());
    if let Some(named @ ("orgs" | "users")) = named.filter(|named| *named != first && segments.len() >= 2) {
        segments.splice(..2, [Some(named.into()), None]);
        if segments.len() >= 4 && segments[2].as_deref() == Some("team") {
            segments.splice(2..4, [Some("teams".into()), None]);
        }
    }
    Some((method.as_str(), segments))
}
