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
use crate::policy::choose::{Project, repository_in};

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

    let project = Project::here(&github)?;
    let repository = match &args.repo {
        Some(typed) => repository_in(typed, github.web_host()).unwrap_or_else(|| typed.trim().to_owned()),
        None => project.repository.clone().with_context(|| {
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
        let hosts = hosts::named_by(&project.top, &paths::home()?, &github);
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
