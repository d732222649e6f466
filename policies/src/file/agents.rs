//! Builds an agent from its table and from flags, which go through the same checks.

use std::sync::Arc;

use super::node::{Fields, Key, Node};
use super::problem::{Origin, Problem, nearest};
use super::source::variable;
use crate::agent::Limited;
use crate::agent::leaks::login;
use crate::agent::rule::{List, Target, operation};
use crate::call::RefName;
use crate::{
    Agent, ApprovalMode, ApprovalModes, Authors, Choice, Credential, Graphql, HiddenText, IssueRule,
    Operation, Patterns, Preset, Profile, Risk, Rule, Secrets, UnlistedHosts, repository,
};

/// The flags of `sandbox run` that add to an agent.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    /// For each value: the flag, the key of the list that it adds to, and the value.
    pub lists: Vec<(&'static str, &'static str, String)>,
    pub public_reads: bool,
    pub graphql: Option<Graphql>,
    pub approval: Option<ApprovalMode>,
}

impl Additions {
    /// Whether no flag was given.
    pub fn is_empty(&self) -> bool {
        self.lists.is_empty() && !self.public_reads && self.graphql.is_none() && self.approval.is_none()
    }
}

pub(super) fn build(
    name: &str,
    table: Option<Node<'_>>,
    credentials: &[Arc<Credential>],
    additions: &Additions,
) -> Result<Agent, Problem> {
    let mut agent = Agent::new(name);
    agent.credentials = credentials.to_vec();
    let fields = table.map(|table| table.fields(&[LISTS, SCALARS].concat())).transpose()?;
    if fields.as_ref().is_none_or(|fields| fields.get("protected_files").is_none()) {
        add(&mut agent, "protected_files", ".github/**", Origin::named("the default"))?;
    }
    if let Some(fields) = fields {
        fill(&mut agent, &fields, SCALARS)?;
        if additions.lists.iter().all(|it| it.1 != "repos") {
            require_some_repos(&agent, &fields)?;
        }
    }

    for (flag, key, value) in &additions.lists {
        add(&mut agent, key, value, Origin::named(format_args!("--{flag} {value:?}")))?;
    }
    agent.public_reads |= additions.public_reads;
    agent.graphql = additions.graphql.unwrap_or(agent.graphql);
    if let Some(mode) = additions.approval {
        agent.approval.default = vec![Limited { mode, repos: Patterns::default() }];
    }

    // With no rule at all, `read_repos` would admit nothing.
    let has_rules = !agent.presets.is_empty() || !agent.rules.written(List::Allow).is_empty();
    if agent.read_repos.is_bounded() && !agent.repos.is_bounded() && !has_rules {
        add(&mut agent, "presets", "read-only", Origin::named("`read_repos`"))?;
    }

    let by_name =
        agent.rules.written(List::Allow).iter().filter(|(_, target)| !matches!(target, Target::Path { .. }));
    match agent.presets.iter().chain(by_name.map(|(rule, _)| rule)).next() {
        Some(rule) if !agent.readable.is_bounded() => Err(rule.origin().problem(
            "presets and operations need repositories: add `repos = [\"owner/name\"]`, or --repo owner/name",
        )),
        _ => Ok(agent),
    }
}

/// The table of a ceiling, with no defaults added. Its `credentials` are only names, and are left to the caller.
pub(super) fn limits(table: Node<'_>) -> Result<(Agent, Fields<'_>), Problem> {
    let (mut limits, fields) = (Agent::new("ceiling"), table.fields(&[LISTS, SCALARS].concat())?);
    fill(&mut limits, &fields, &Vec::from_iter(SCALARS.iter().copied().filter(|key| *key != "credentials")))?;
    require_some_repos(&limits, &fields).map(|()| (limits, fields))
}

fn fill(agent: &mut Agent, fields: &Fields<'_>, scalars: &[&str]) -> Result<(), Problem> {
    for key in LISTS {
        for item in fields.get(key).map(Node::items).unwrap_or_default() {
            add(agent, key, item.text()?, item.origin())?;
        }
    }
    scalars
        .iter()
        .filter_map(|key| Some((key, fields.get(key)?)))
        .try_for_each(|(key, node)| set(agent, key, node))
}

/// An empty list would read as "no repository" and act as "any".
fn require_some_repos(agent: &Agent, fields: &Fields<'_>) -> Result<(), Problem> {
    match fields.get("repos").filter(|_| !agent.repos.is_bounded()) {
        Some(repos) => {
            Err(repos.origin().problem("`repos` is empty: name a repository, or leave the key out"))
        }
        None => Ok(()),
    }
}

/// Adds one entry to the list called `key`.
fn add(agent: &mut Agent, key: &str, text: &str, origin: Origin) -> Result<(), Problem> {
    let mut attempt = || -> Result<(), String> {
        match key {
            "repos" | "read_repos" => {
                let pattern = repository::pattern(text)?;
                agent.readable.add(pattern.clone());
                if key == "repos" { &mut agent.repos } else { &mut agent.read_repos }.add(pattern);
            }
            "presets" => {
                let preset = Preset::find(text)?;
                let rule = Rule::new(preset.name, origin.clone(), true);
                for line in preset.rules() {
                    agent.rules.add(List::Allow, rule.clone(), Target::parse(line, List::Allow)?);
                }
                agent.presets.push(rule);
            }
            "allow" | "deny" => {
                let list = if key == "allow" { List::Allow } else { List::Deny };
                agent.rules.add(list, Rule::new(text, origin.clone(), false), Target::parse(text, list)?);
            }
            "branches" => {
                let pattern = text.trim().trim_start_matches("refs/heads/");
                RefName::branch(&pattern.replace('*', "x"))
                    .map_err(|_| "not a branch name; `*` is the only wildcard")?;
                agent.branches.add(pattern.to_owned());
            }
            "protected_files" => agent.protected_files.add(text)?,
            "hosts" => agent.hosts.add(text)?,
            "read_hosts" => agent.read_hosts.add_or_any(text)?,
            "publish" => {
                let port = text.trim().parse().ok().filter(|port| *port != 0);
                let port = port.ok_or("a port is a number from 1 to 65535")?;
                if agent.host_ports.contains(&port) {
                    return Err("this port is in `ports.host`, and cannot be published too".into());
                }
                if !agent.published_ports.contains(&port) {
                    agent.published_ports.push(port);
                }
            }
            "trusted_authors" => agent.trusted_authors.push(login(text)?),
            "issues" => agent.issues.get_or_insert_default().push(IssueRule::parse(text)?),
            "hide" if text.starts_with(['!', '#', '~']) || text.contains('\n') || text.trim().is_empty() => {
                return Err(
                    "write one pattern from the workspace's top, as in .gitignore; `!` is not supported"
                        .into(),
                );
            }
            "hide" => agent
                .hide
                .push(text.strip_prefix("./").map_or_else(|| text.into(), |rest| format!("/{rest}"))),
            "env" => agent.env.push(variable(text)?),
            _ if text.is_empty() => return Err("the path is empty".into()),
            "read" => agent.read.push(text.to_owned()),
            _ => agent.write.push(text.to_owned()),
        }
        Ok(())
    };
    attempt().map_err(|message| origin.problem(message))
}

fn set(agent: &mut Agent, key: &str, node: Node<'_>) -> Result<(), Problem> {
    match key {
        "secrets" => agent.secrets = node.parsed(Secrets::from_word)?,
        "hidden_text" => agent.hidden_text = node.parsed(HiddenText::from_word)?,
        "graphql" => agent.graphql = node.parsed(Graphql::from_word)?,
        "profile" => agent.profile = Some(Arc::new(node.parsed(Profile::find)?)),
        "unlisted_hosts" => agent.unlisted_hosts = node.parsed(UnlistedHosts::from_word)?,
        "approval" => agent.approval = approval(node)?,
        "approval_wait" => agent.approval_wait = Some(node.duration()?),
        "always_ask" => {
            let risks = node.items().into_iter().map(|item| item.parsed(Risk::from_word));
            agent.always_ask = risks.collect::<Result<_, _>>()?;
        }
        "authors" => agent.authors = node.parsed(Authors::from_word)?,
        "issues" => {
            let issue = |item: Node<'_>| {
                let number = || item.number::<u64>(1..=u32::MAX.into()).map(|number| number.to_string());
                let text = item.text().map(str::to_owned).or_else(|_| number())?;
                IssueRule::parse(&text).map_err(|message| item.origin().problem(message))
            };
            agent.issues = Some(node.items().into_iter().map(issue).collect::<Result<_, _>>()?);
        }
        "max_writes" => {
            for (key, most) in node.entries()? {
                agent.max_writes.insert(written_operation(&key)?, most.number(0..=u32::MAX.into())?);
            }
        }
        "calls_per_hour" => agent.calls_per_hour = node.number(0..=u32::MAX.into())?,
        "sign_commits" => agent.sign_commits = node.boolean()?,
        "undo" => agent.undo = node.boolean()?,
        "public_reads" => agent.public_reads = node.boolean()?,
        "ports" => {
            let fields = node.fields(&["host", "publish"])?;
            let ports = |key| -> Result<Vec<u16>, Problem> {
                let items = fields.get(key).map(Node::items).unwrap_or_default();
                let ports = items.into_iter().map(|port| port.number(1..=65535));
                Ok(ports.collect::<Result<std::collections::BTreeSet<_>, _>>()?.into_iter().collect())
            };
            (agent.host_ports, agent.published_ports) = (ports("host")?, ports("publish")?);
            if agent.host_ports.iter().any(|port| agent.published_ports.contains(port)) {
                return Err(node.origin().problem("a port cannot be in both `host` and `publish`"));
            }
        }
        // A table of the agent's own, which no other agent gets by default.
        _ if node.is_table() => {
            let own = node.entries()?.into_iter().map(|(key, node)| Credential::read(key.name, node));
            agent.credentials = own.map(|credential| credential.map(Arc::new)).collect::<Result<_, _>>()?;
        }
        _ => {
            let all = std::mem::take(&mut agent.credentials);
            for item in node.items() {
                agent.credentials.push(item.parsed(|name| {
                    let suggestion = || nearest(name, all.iter().map(|it| it.name.as_str()));
                    let found = all.iter().find(|credential| credential.name == name).cloned();
                    found.ok_or_else(|| format!("there is no [credentials.{name}]{}", suggestion()))
                })?);
            }
        }
    }
    Ok(())
}

fn approval(node: Node<'_>) -> Result<ApprovalModes, Problem> {
    let entries = if node.is_table() { node.entries()? } else { Vec::new() };
    if !node.is_table() || entries.iter().any(|(key, _)| key.name == "mode") {
        return Ok(ApprovalModes { default: modes(node)?, ..ApprovalModes::default() });
    }
    let mut approval = ApprovalModes::default();
    for (key, value) in entries {
        if key.name == "default" {
            approval.default = modes(value)?;
            continue;
        }
        approval.by_operation.insert(written_operation(&key)?, modes(value)?);
    }
    Ok(approval)
}

/// The operation that a key of `approval` or `max_writes` names.
fn written_operation(key: &Key<'_>) -> Result<Operation, Problem> {
    let operation =
        operation(&key.name.to_ascii_lowercase()).map_err(|message| key.origin.problem(message))?;
    if !operation.is_write() {
        return Err(key.origin.problem(format!("{operation} only reads, and this setting is for writes")));
    }
    Ok(operation)
}

/// A mode, `{ mode, repos }`, or a list of those.
fn modes(node: Node<'_>) -> Result<Vec<Limited>, Problem> {
    let limited = |node: Node<'_>| {
        let mut repos = Patterns::default();
        if !node.is_table() {
            return Ok(Limited { mode: node.parsed(ApprovalMode::from_word)?, repos });
        }
        let fields = node.fields(&["mode", "repos"])?;
        for item in fields.require("repos")?.items() {
            repos.add(item.parsed(repository::pattern)?);
        }
        if !repos.is_bounded() {
            return Err(node.origin().problem("`repos` is empty: name a repository, or give the mode alone"));
        }
        Ok(Limited { mode: fields.require("mode")?.parsed(ApprovalMode::from_word)?, repos })
    };
    node.items().into_iter().map(limited).collect()
}

const LISTS: &[&str] = &[
    "repos",
    "read_repos",
    "read_hosts",
    "presets",
    "allow",
    "deny",
    "branches",
    "protected_files",
    "trusted_authors",
    "hosts",
    "read",
    "write",
    "env",
    "hide",
];
const SCALARS: &[&str] = &[
    "secrets",
    "hidden_text",
    "graphql",
    "approval",
    "approval_wait",
    "always_ask",
    "authors",
    "issues",
    "max_writes",
    "calls_per_hour",
    "public_reads",
    "undo",
    "sign_commits",
    "unlisted_hosts",
    "profile",
    "ports",
    "credentials",
];
