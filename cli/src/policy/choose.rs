//! Which of several agents is meant, going by the clone's `origin` and the command.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sandbox_github::Hosts;
use sandbox_policies::{Agent, Policy, Profile, Repository};

use crate::paths;
use sandbox_workspace::git::remote_urls;

/// The agent that is meant where none is named. Messages call the policy `file`.
pub fn implied(policy: &Policy, file: &str, program: Option<&Path>) -> anyhow::Result<String> {
    let command = program.and_then(Path::file_name).and_then(|name| name.to_str());
    let wanted = command.filter(|it| Profile::NAMES.contains(it));
    let mut agents: Vec<&Agent> = policy.agents.values().map(|agent| &**agent).collect();
    if let ([only], None) = (&agents[..], wanted) {
        return Ok(only.name.clone());
    }
    let project = Project::here(&Hosts::new(policy.settings.host.as_deref()))?;
    let names = policy.agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = wanted {
        // Another coding agent's key is of no use, and another project's home holds that project's history.
        agents.retain(|agent| {
            agent.profile.as_ref().is_none_or(|own| own.name == wanted && project.suits(agent))
        });
    }
    match (&agents[..], wanted) {
        ([only], _) if policy.agents.len() == 1 || only.profile.is_some() => Ok(only.name.clone()),
        _ => match (best(&agents, &project, command), wanted) {
            (Some(agent), _) => Ok(agent.name.clone()),
            (None, Some(wanted)) if agents.iter().all(|agent| agent.profile.is_none()) => bail!(
                "{file} has no agent for {wanted} here: add one with `sandbox init {wanted}`, or choose among \
                 the others ({names}) with --agent"
            ),
            _ => bail!("{file} has several agents ({names}): choose one with --agent"),
        },
    }
}

/// The one agent that fits best, if there is one.
fn best<'a>(agents: &[&'a Agent], project: &Project, command: Option<&str>) -> Option<&'a Agent> {
    let repository = project.repositories.first().and_then(|it| Repository::parse(it));
    let rank = |agent: &Agent| {
        let closeness = repository.as_ref().and_then(|it| agent.repos.closeness(it.as_str()));
        let is_for_command = command
            .is_some_and(|it| it == agent.name || agent.profile.as_ref().is_some_and(|own| own.name == it));
        let is_for_other_clones = repository.is_some() && agent.repos.is_bounded();
        (closeness.is_some() || is_for_command && !is_for_other_clones).then_some((
            is_for_command,
            agent.profile.is_none(),
            closeness,
        ))
    };
    let best = agents.iter().filter_map(|agent| rank(agent)).max()?;
    let mut fitting = agents.iter().filter(|agent| rank(agent) == Some(best));
    fitting.next().copied().filter(|_| fitting.next().is_none())
}

/// The folder that the user works in.
pub struct Project {
    /// The top of the clone, or else the working directory.
    pub top: PathBuf,
    /// `OWNER/NAME` of each remote on GitHub, `origin` first.
    pub repositories: Vec<String>,
}

impl Project {
    pub fn here(github: &Hosts) -> anyhow::Result<Self> {
        let directory = std::env::current_dir().context("the working directory is gone")?;
        let (top, mut remotes) = remote_urls(&directory, &paths::home()?)?.unwrap_or((directory, Vec::new()));
        remotes.sort_by_key(|(name, _)| name != "origin");
        let repositories =
            remotes.iter().filter_map(|(_, url)| repository_in(url, github.web_host())).collect();
        Ok(Self { top, repositories })
    }

    /// False only if this is plainly not the agent's project. Any remote counts, for the clone of a fork.
    fn suits(&self, agent: &Agent) -> bool {
        let mut known = self.repositories.iter().filter_map(|it| Repository::parse(it));
        self.repositories.is_empty()
            || !agent.repos.is_bounded()
            || known.any(|it| agent.repos.closeness(it.as_str()).is_some())
    }
}

/// `OWNER/NAME` in a remote's URL, be that for HTTPS or for SSH.
pub fn repository_in(url: &str, host: &str) -> Option<String> {
    let url =
        if url.contains("://") { url.to_owned() } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
    let url = url::Url::parse(&url).ok()?;
    let named = url.host_str()?.to_ascii_lowercase();
    let named = named.trim_start_matches("ssh.").trim_start_matches("www.");
    // People with several accounts give the host further names in SSH's settings: `github.com-work`.
    let is_alias = |rest: &str| url.scheme() == "ssh" && (rest.is_empty() || rest.starts_with(['-', '_']));
    let stems = [host, host.split('.').next()?];
    let is_ours = named.eq_ignore_ascii_case(host)
        || stems.iter().any(|stem| named.strip_prefix(stem).is_some_and(is_alias));
    let (owner, name) = url.path().trim_matches('/').split_once('/')?;
    is_ours.then(|| format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_its_repository() {
        for url in [
            "https://github.com/acme/app",
            "https://GitHub.com/acme/app.git/",
            "git@github.com:acme/app.git",
            "git@github.com-work:acme/app.git",
            "github_work:acme/app",
            "ssh://git@ssh.github.com:443/acme/app.git",
        ] {
            assert_eq!(repository_in(url, "github.com").as_deref(), Some("acme/app"), "{url}");
        }
        assert_eq!(repository_in("https://example.com/acme/app", "github.com"), None);
    }
}
