//! What one agent may do.

mod approval;
mod bound;
mod choice;
mod describe;
mod files;
pub(crate) mod hosts;
pub(crate) mod leaks;
mod lint;
mod risks;
pub(crate) mod rule;
mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use approval::Limited;
pub use approval::{ApprovalMode, ApprovalModes};
pub use bound::Bound;
pub use choice::Choice;
pub use files::ProtectedFiles;
pub use hosts::{HostList, HostRule, host_entry};
pub use leaks::{Authors, IssueRule, Risk};
pub use rule::Rule;
pub use rules::{RuleMatch, Rules};

use crate::{Credential, Operation, Patterns, Profile, Repository};

/// One agent's part of a policy, with any flags added. The fields are the keys of the file.
#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    /// Set if this is not an agent's own policy, but what a ceiling leaves of it.
    pub ceiling: Option<Bound>,
    pub profile: Option<Arc<Profile>>,
    pub repos: Patterns,
    pub read_repos: Patterns,
    /// `repos` and `read_repos` together.
    pub readable: Patterns,
    pub presets: Vec<Rule>,
    pub rules: Rules,
    pub branches: Patterns,
    pub protected_files: ProtectedFiles,
    pub secrets: Secrets,
    pub hidden_text: HiddenText,
    pub approval: ApprovalModes,
    /// Unset, it depends on whether anyone is there to answer.
    pub approval_wait: Option<Duration>,
    pub always_ask: Vec<Risk>,
    pub authors: Authors,
    /// In lower case.
    pub trusted_authors: Vec<String>,
    /// Unset, any issue may be written to.
    pub issues: Option<Vec<IssueRule>>,
    pub max_writes: BTreeMap<Operation, u32>,
    pub calls_per_hour: u32,
    pub graphql: Graphql,
    pub public_reads: bool,
    pub hosts: HostList,
    pub read_hosts: HostList,
    pub unlisted_hosts: UnlistedHosts,
    pub credentials: Vec<Arc<Credential>>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub env: Vec<String>,
    pub hide: Vec<String>,
    pub undo: bool,
    pub sign_commits: bool,
    pub host_ports: Vec<u16>,
    pub published_ports: Vec<u16>,
    /// The host and port of the file's `[console]`, which no entry admits.
    pub console: Option<(String, u16)>,
}

impl Agent {
    /// An agent that may do nothing, and whose `protected_files` are yet to be given.
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ceiling: None,
            profile: None,
            repos: Patterns::default(),
            read_repos: Patterns::default(),
            readable: Patterns::default(),
            presets: Vec::new(),
            rules: Rules::default(),
            branches: Patterns::default(),
            protected_files: ProtectedFiles::default(),
            secrets: Secrets::Block,
            hidden_text: HiddenText::Strip,
            approval: ApprovalModes::default(),
            approval_wait: None,
            always_ask: Risk::ALL.iter().map(|(_, risk)| *risk).collect(),
            authors: Authors::Anyone,
            trusted_authors: Vec::new(),
            issues: None,
            max_writes: BTreeMap::new(),
            calls_per_hour: 1000,
            graphql: Graphql::Block,
            public_reads: false,
            hosts: HostList::default(),
            read_hosts: HostList::default(),
            unlisted_hosts: UnlistedHosts::Refuse,
            credentials: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            env: Vec::new(),
            hide: Vec::new(),
            undo: true,
            sign_commits: false,
            host_ports: Vec::new(),
            published_ports: Vec::new(),
            console: None,
        }
    }

    /// Whether `repository` is within `repos` or `read_repos` and not denied as a whole, or there are neither.
    pub fn covers(&self, repository: &Repository) -> bool {
        !self.readable.is_bounded()
            || self.readable.contains(repository.as_str())
                && !self.rules.hides(repository.owner(), Some(repository.name()))
    }

    /// Whether `repository` is in `read_repos`. If it is in `repos` too, the entry that spells out more of
    /// its name decides.
    pub fn only_reads(&self, repository: &Repository) -> bool {
        let name = repository.as_str();
        self.read_repos.contains(name) && self.read_repos.closeness(name) >= self.repos.closeness(name)
    }

    /// Whether the branch with this short name is in `branches`.
    pub fn may_write_branch(&self, branch: &str) -> bool {
        self.branches.contains(branch)
    }

    /// Whether its profile expects this request to be refused, so that nobody is told or asked.
    pub fn is_quiet(&self, host: &str, path: &str) -> bool {
        self.profile.as_ref().is_some_and(|profile| profile.is_quiet(host, path))
    }

    /// The entry that admits a host: one of `hosts`, or of a credential's.
    pub fn host_rule(&self, name: &str, port: u16) -> Option<&HostRule> {
        // Whoever writes a policy can make up a credential for any host.
        let is_limited = matches!(&self.ceiling, Some(Bound::Of { limits_hosts: true, .. }));
        let attached = self.credentials.iter().filter(|_| !is_limited).map(|credential| &credential.hosts);
        attached
            .chain([&self.hosts])
            .find_map(|hosts| hosts.find(name, port))
            .filter(|_| !self.is_console(name, port))
    }

    /// Whether this is where people answer the agent's requests.
    pub fn is_console(&self, name: &str, port: u16) -> bool {
        self.console
            .as_ref()
            .is_some_and(|(own, own_port)| own.eq_ignore_ascii_case(name) && *own_port == port)
    }
}

/// What happens to a call that holds a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Block,
    Allow,
}

impl Choice for Secrets {
    const ALL: &[(&str, Self)] = &[("block", Self::Block), ("allow", Self::Allow)];
}

/// What happens to text that a page hides but a model reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenText {
    Strip,
    Keep,
}

impl Choice for HiddenText {
    const ALL: &[(&str, Self)] = &[("strip", Self::Strip), ("keep", Self::Keep)];
}

/// What happens to a read of a host that no list names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnlistedHosts {
    Refuse,
    Ask,
}

impl Choice for UnlistedHosts {
    const ALL: &[(&str, Self)] = &[("refuse", Self::Refuse), ("ask", Self::Ask)];
}

/// What happens to GraphQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Graphql {
    Block,
    Scoped,
}

impl Choice for Graphql {
    const ALL: &[(&str, Self)] = &[("block", Self::Block), ("scoped", Self::Scoped)];
}
