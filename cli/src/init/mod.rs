//! `sandbox init`: a first, read-only agent for the repository that the user is in.

mod hosts;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use sandbox_common::text::visible;
use sandbox_github::Hosts;
use sandbox_policies::{Additions, Policy, agent_name};

use crate::paths;
use crate::run::git::remote_urls;

#[derive(clap::Args)]
pub struct Args {
    /// The repository [default: that of the remote `origin`]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// The agent's name [default: the repository's]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let file = paths::default_policy()?;
    let existing = match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let policy = parse(&file, existing.clone())?;
    let github = Hosts::new(policy.settings.host.as_deref());

    let directory = std::env::current_dir().context("the working directory is gone")?;
    let (top, mut remotes) = remote_urls(&directory, &paths::home()?)?.unwrap_or((directory, Vec::new()));
    remotes.sort_by_key(|(name, _)| name != "origin");
    let on_github = |url: &str| repository_in(url, github.web_host());
    let repository = match &args.repo {
        Some(typed) => on_github(typed).unwrap_or_else(|| typed.trim().to_owned()),
        None => remotes.iter().find_map(|(_, url)| on_github(url)).with_context(|| {
            format!(
                "no remote here is on {}: run this in a clone, or give --repo OWNER/NAME",
                github.web_host()
            )
        })?,
    };
    let name = agent_name(args.agent.as_deref().or(repository.rsplit('/').next()).unwrap_or_default());

    let mut out = io::stdout().lock();
    if let Some(agent) = policy.agents.get(&name) {
        if !agent.repos.patterns().iter().any(|known| known.eq_ignore_ascii_case(&repository)) {
            bail!(
                "{} has an agent {name} for other repositories: choose a name with --agent",
                file.display()
            );
        }
        writeln!(out, "{} has the agent {name} already.", file.display())?;
    } else {
        let hosts = hosts::named_by(&top, &paths::home()?, &github);
        let separator = if existing.is_empty() { "" } else { "\n\n" };
        let addition = format!("{separator}{}", entry(&name, &repository, &hosts));
        parse(&file, existing + &addition)?;
        append(&file, &addition).with_context(|| format!("cannot write {}", file.display()))?;
        writeln!(out, "Added the agent {name} to {}. It may read {}.", file.display(), visible(&repository))?;
        if !hosts.is_empty() {
            writeln!(out, "Installing this project's packages needs {}.", hosts.join(", "))?;
            writeln!(out, "To allow that, take the # off the `hosts` line there.")?;
        }
    }
    writeln!(out, "\nRun it with:\n  sandbox run --agent {name} -- COMMAND")?;
    writeln!(
        out,
        "Each run ends by naming the hosts that it was refused, such as a default package registry."
    )?;
    Ok(ExitCode::SUCCESS)
}

fn parse(file: &Path, text: String) -> anyhow::Result<Policy> {
    Policy::parse(&file.to_string_lossy(), text, &Additions::default())
        .map_err(|problem| anyhow!("{problem:#}"))
}

/// `OWNER/NAME` in a remote's URL, be that for HTTPS or for SSH.
fn repository_in(url: &str, host: &str) -> Option<String> {
    let url =
        if url.contains("://") { url.to_owned() } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
    let url = url::Url::parse(&url).ok()?;
    let is_ours =
        url.host_str()?.trim_start_matches("ssh.").trim_start_matches("www.").eq_ignore_ascii_case(host);
    let (owner, name) = url.path().trim_matches('/').split_once('/')?;
    is_ours.then(|| format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(name)))
}

fn entry(name: &str, repository: &str, hosts: &[String]) -> String {
    let key = toml::Table::from_iter([(name.to_owned(), 0.into())]).to_string();
    let key = key.trim_end().trim_end_matches(" = 0");
    let repos = toml::Value::from(vec![repository]);
    let (purpose, hosts) = match hosts {
        [] => (
            "Other hosts that it may reach, such as its model's API:",
            vec!["api.example.com".to_owned()].into(),
        ),
        hosts => {
            ("The hosts that its lockfiles and package settings name:", toml::Value::from(hosts.to_vec()))
        }
    };
    format!(
        r#"[agents.{key}]
repos = {repos}
# It reads this repository and changes nothing. `sandbox policy presets` lists what else there is.
presets = ["read-only"]

# To let it push branches and open pull requests, each with your approval, use the preset "coding-agent" and:
# branches = ["agent/*"]

# {purpose}
# hosts = {hosts}
"#
    )
}

/// In place, so that the file's links, owner and mode stay.
fn append(file: &Path, text: &str) -> io::Result<()> {
    file.parent().into_iter().try_for_each(fs::create_dir_all)?;
    File::options().append(true).create(true).open(file)?.write_all(text.as_bytes())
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
            "ssh://git@ssh.github.com:443/acme/app.git",
        ] {
            assert_eq!(repository_in(url, "github.com").as_deref(), Some("acme/app"), "{url}");
        }
        assert_eq!(repository_in("https://example.com/acme/app", "github.com"), None);
    }
}
