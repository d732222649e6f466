//! Keys that the ceilings leave out, and through which an agent can get round one that they have.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Agent, Ceiling};

/// One such key.
pub struct Gap {
    file: PathBuf,
    pair: &'static Pair,
}

struct Pair {
    limited: &'static str,
    open: &'static str,
    /// What the open key lets through.
    effect: &'static str,
    /// The value that closes it.
    closed: &'static str,
    is_used_by: fn(&Agent) -> bool,
}

impl Gap {
    /// The gaps that none of these ceilings closes.
    pub fn all(ceilings: &[Arc<Ceiling>]) -> Vec<Self> {
        let with = |key| ceilings.iter().find(|ceiling| ceiling.has(key));
        let open = PAIRS.iter().filter(|pair| with(pair.open).is_none());
        open.filter_map(|pair| Some(Self { file: with(pair.limited)?.file.clone(), pair })).collect()
    }

    /// Whether the agent sets the open key.
    pub fn is_used_by(&self, agent: &Agent) -> bool {
        (self.pair.is_used_by)(agent)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, Pair { limited, open, effect, closed, .. }) = (self.file.display(), self.pair);
        write!(
            formatter,
            "{file} limits `{limited}` but not `{open}`, so {effect}: add `{open} = {closed}` to it"
        )
    }
}

static PAIRS: [Pair; 7] = [
    Pair {
        limited: "repos",
        open: "read_repos",
        effect: "--read-repo reads any repository that the token can",
        closed: "[]",
        is_used_by: |agent| agent.read_repos.is_bounded(),
    },
    Pair {
        limited: "repos",
        open: "public_reads",
        effect: "--public-reads fetches any public repository",
        closed: "false",
        is_used_by: |agent| agent.public_reads,
    },
    Pair {
        limited: "read_repos",
        open: "repos",
        effect: "--repo reads and writes any repository that the token can",
        closed: "[\"OWNER/*\"]",
        is_used_by: |agent| agent.repos.is_bounded(),
    },
    Pair {
        limited: "hosts",
        open: "read_hosts",
        effect: "--read-host reaches any host",
        closed: "[]",
        is_used_by: |agent| {
            !agent.read_hosts.written().is_empty() || agent.unlisted_hosts == crate::UnlistedHosts::Ask
        },
    },
    Pair {
        limited: "read_hosts",
        open: "hosts",
        effect: "--host opens a tunnel to any host",
        closed: "[]",
        is_used_by: |agent| !agent.hosts.written().is_empty() || !agent.credentials.is_empty(),
    },
    Pair {
        limited: "read",
        open: "write",
        effect: "--write exposes any path",
        closed: "[]",
        is_used_by: |agent| !agent.write.is_empty(),
    },
    Pair {
        limited: "authors",
        open: "trusted_authors",
        effect: "a policy can trust any author",
        closed: "[]",
        is_used_by: |agent| !agent.trusted_authors.is_empty(),
    },
];
