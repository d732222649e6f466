//! The repositories that an agent can read from disk, with no call.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sandbox_github::Hosts;
use sandbox_policies::{Live, Repository};
use sandbox_state::Seen;
use sandbox_workspace::layout::Layout;
use sandbox_workspace::origins;

use crate::policy::choose::repository_in;

/// The remotes on GitHub of each clone that the agent sees. `found` has those that the workspace's walk has met.
pub fn shared(layout: &Layout, found: &[PathBuf], live: &Live) -> Vec<String> {
    let github = Hosts::new(live.starting().settings.host.as_deref());
    let read = origins::of(layout, found).into_iter().filter_map(|url| match url {
        Some(url) => repository_in(&url, github.web_host()),
        // It stands for a repository that is not known, and so may be private.
        None => Some("*".to_owned()),
    });
    Vec::from_iter(read.collect::<BTreeSet<_>>())
}

/// The record of the agent's lasting home, with `read` added, since the agent may copy from those clones.
pub fn note_for_home(layout: &Layout, read: &[String]) -> anyhow::Result<Option<Seen>> {
    let Some(folder) = layout.seen_by_home() else { return Ok(None) };
    let seen = Seen::open(&folder)?;
    read.iter().try_for_each(|name| seen.add(Repository::parse(name).as_ref()))?;
    Ok(Some(seen))
}
