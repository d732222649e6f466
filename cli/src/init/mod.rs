//! `sandbox init`: an agent for the repository that the user is in.

mod entry;
mod hosts;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use clap::builder::PossibleValuesParser;
use sandbox_common::text::visible;
use sandbox_github::Hosts;
use sandbox_policies::{Additions, Policy, Profile, agent_name};

use self::entry::{Entry, chosen_keys, is_at_hand};
use crate::paths;
use crate::policy::choose::{Project, for_this_clone, repository_in};

#[derive(clap::Args)]
pub struct Args {
    /// The coding agent to set up [default: none, and the agent only reads]
    #[arg(value_name = "PROFILE", value_parser = PossibleValuesParser::new(Profile::NAMES), ignore_case = true)]
    profile: Option<String>,
    /// Use a subscription in place of a key; its tokens stay outside
    #[arg(long, requires = "profile")]
    sign_in: bool,
    /// The repository [default: that of the remote `origin`]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// The agent's name [default: the repository's, and the profile's]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let file = paths::default_policy()?;
    let existing = match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let mut policy = parse(&file, existing.clone())?;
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
    let profile = args.profile.as_deref().map(Profile::find).transpose().map_err(|why| anyhow!(why))?;
    let sign_in = profile.as_ref().filter(|_| args.sign_in).map(|it| {
        it.sign_in
            .as_ref()
            .with_context(|| format!("{} cannot sign in from inside: leave out --sign-in", it.title))
    });
    let sign_in = sign_in.transpose()?;
    let project_name = repository.rsplit('/').next().unwrap_or_default();
    let name = agent_name(&match (args.agent, &profile) {
        (Some(name), _) => name,
        (None, Some(profile)) => format!("{project_name}-{}", profile.name),
        (None, None) => project_name.to_owned(),
    });

    let mut out = io::stdout().lock();
    if let Some(agent) = policy.agents.get(&name) {
        if !agent.repos.patterns().iter().any(|known| known.eq_ignore_ascii_case(&repository)) {
            bail!(
                "{} has an agent {name} for other repositories: choose a name with --agent",
                file.display()
            );
        }
        if let Some(wanted) =
            profile.as_ref().filter(|it| agent.profile.as_ref().is_none_or(|own| own.name != it.name))
        {
            bail!(
                "the agent {name} in {} is not for {}: choose a name with --agent",
                file.display(),
                wanted.title
            );
        }
        writeln!(out, "{} has the agent {name} already.", file.display())?;
    } else {
        let implied = profile.as_ref().map_or(&[][..], |profile| &profile.as_if_project_had);
        let hosts = hosts::named_by(&project.top, implied, &paths::home()?, &github);
        let entry = Entry {
            name: &name,
            repository: &repository,
            package_hosts: &hosts,
            profile: profile.as_ref(),
            sign_in,
        };
        let addition = format!("{}{}", if existing.is_empty() { "" } else { "\n\n" }, entry.text());
        policy = parse(&file, existing + &addition)?;
        append(&file, &addition).with_context(|| format!("cannot write {}", file.display()))?;
        describe(&entry, &file, &mut out)?;
    }

    let command = profile.as_ref().map_or("COMMAND", |profile| profile.name);
    let is_chosen =
        policy.agents.len() == 1 || for_this_clone(&policy, Some(command.as_ref()))? == Some(name.clone());
    let choice = if is_chosen && command != "COMMAND" { String::new() } else { format!("--agent {name} ") };
    writeln!(out, "\nRun it with:\n  sandbox run {choice}-- {command}")?;
    Ok(ExitCode::SUCCESS)
}

fn describe(entry: &Entry<'_>, file: &Path, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Added the agent {} to {}.", entry.name, file.display())?;
    let writes =
        entry.profile.map_or("", |_| ", push to agent/* and open pull requests; each write asks you");
    writeln!(out, "It may read {}{writes}.", visible(entry.repository))?;
    if !entry.package_hosts.is_empty() {
        writeln!(out, "It may download packages from {}.", entry.package_hosts.join(", "))?;
    }
    let Some(profile) = entry.profile else { return Ok(()) };
    if let Some(command) = entry.sign_in.and_then(|it| it.hint.as_ref()) {
        return writeln!(out, "\nSign in once with:\n  sandbox run --agent {} -- {command}", entry.name);
    }
    for key in chosen_keys(profile) {
        if is_at_hand(key) {
            writeln!(out, "It uses {}, and never sees the value.", key.from.as_ref().unwrap_or(&key.env))?;
            continue;
        }
        writeln!(out, "\nIt needs a key, which it will never see: export {}.", key.env)?;
        if profile.sign_in.is_some() {
            writeln!(
                out,
                "For a subscription, delete this agent and run `sandbox init {} --sign-in`.",
                profile.name
            )?;
        }
        for other in profile.keys.iter().filter(|other| other.env != key.env) {
            let hint = other.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
            writeln!(out, "Or export {}{hint}, delete this agent and run `init` again.", other.env)?;
        }
    }
    Ok(())
}

fn parse(file: &Path, text: String) -> anyhow::Result<Policy> {
    Policy::parse(&file.to_string_lossy(), text, &Additions::default())
        .map_err(|problem| anyhow!("{problem:#}"))
}

/// In place, so that the file's links, owner and mode stay.
fn append(file: &Path, text: &str) -> io::Result<()> {
    file.parent().into_iter().try_for_each(fs::create_dir_all)?;
    File::options().append(true).create(true).open(file)?.write_all(text.as_bytes())
}
