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
use sandbox_policies::{Additions, Agent, Policy, Profile, agent_name};

use self::entry::{Entry, chosen_keys, is_at_hand};
use crate::paths;
use crate::policy::choose::{Project, implied, repository_in};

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
        None => project.repositories.first().cloned().with_context(|| {
            format!(
                "no remote here is on {}: run this in a clone, or give --repo OWNER/NAME",
                github.web_host()
            )
        })?,
    };
    // Checked as a flag, or the message would point at a line that the file does not have.
    let as_flag = Additions { lists: vec![("repo", "repos", repository.clone())], ..Additions::default() };
    Policy::of_flags("agent", &as_flag).map_err(|problem| anyhow!("{problem:#}"))?;
    let profile = args.profile.as_deref().map(Profile::find).transpose().map_err(|why| anyhow!(why))?;
    let sign_in = profile.as_ref().filter(|_| args.sign_in).map(|it| {
        it.sign_in
            .as_ref()
            .with_context(|| format!("{} cannot sign in from inside: leave out --sign-in", it.title))
    });
    let sign_in = sign_in.transpose()?;
    let name =
        args.agent.map_or_else(|| name_for(&repository, profile.as_ref(), &policy), |it| agent_name(&it));
    let entry = Entry {
        name: &name,
        repository: &repository,
        package_hosts: &[],
        profile: profile.as_ref(),
        sign_in,
    };
    let as_in_file = |text: String| if existing.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
    let write = |kept: &str, addition: String| -> anyhow::Result<Policy> {
        let addition = as_in_file(addition);
        let policy = parse(&file, format!("{kept}{addition}"))?;
        write_end(&file, existing.len() - kept.len(), &addition)
            .with_context(|| format!("cannot write {}", file.display()))?;
        Ok(policy)
    };

    let mut out = io::stdout().lock();
    if let Some(agent) = policy.agents.get(&name).cloned() {
        if !names(&agent, &repository) {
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
        // Only a table that still ends the file, exactly as `init` wrote it, is known not to be the user's work.
        let keys = profile.iter().flat_map(|it| &it.keys).filter(|_| agent.credentials.len() == 1);
        let mut unwanted = keys.filter(|key| sign_in.is_some() || !is_at_hand(key));
        let kept = unwanted.find_map(|key| existing.strip_suffix(&as_in_file(entry.table_of(key))));
        let has_other_way = sign_in.is_some() || profile.iter().flat_map(|it| &it.keys).any(is_at_hand);
        if let Some(kept) = kept.filter(|_| has_other_way) {
            policy = write(kept, entry.credentials())?;
            writeln!(out, "Changed how the agent {name} in {} reaches its model.", file.display())?;
            describe_keys(&entry, &mut out)?;
        } else if sign_in.is_some() && agent.credentials.iter().all(|it| it.sign_in.is_empty()) {
            bail!(
                "the agent {name} does not sign in: in {}, put this in place of its model's `credentials`\n{}",
                file.display(),
                entry.credentials().trim_end()
            );
        } else {
            writeln!(out, "{} has the agent {name} already.", file.display())?;
        }
    } else {
        let files = profile.as_ref().map_or(&[][..], |profile| &profile.as_if_project_had);
        let hosts = hosts::named_by(&project.top, files, &paths::home()?, &github);
        let entry = Entry { package_hosts: &hosts, ..entry };
        policy =
            write(&existing, format!("{}{}", if existing.is_empty() { "" } else { "\n\n" }, entry.text()))?;
        describe(&entry, &file, &mut out)?;
    }

    let command = profile.as_ref().map_or("COMMAND", |profile| profile.name);
    let is_chosen =
        profile.is_some() && implied(&policy, "", Some(command.as_ref())).is_ok_and(|it| it == name);
    let choice = if is_chosen { String::new() } else { format!("--agent {name} ") };
    writeln!(out, "\nRun it with:\n  sandbox run {choice}-- {command}")?;
    Ok(ExitCode::SUCCESS)
}

/// The name of the agent that is there for this already, or else a new one. It has the owner in it if it must.
fn name_for(repository: &str, profile: Option<&Profile>, policy: &Policy) -> String {
    let wanted = profile.map(|it| it.name);
    let [short, long] = [repository.rsplit('/').next().unwrap_or_default(), repository].map(|project| {
        let project = project.replace('*', "all");
        agent_name(&wanted.map_or_else(|| project.clone(), |profile| format!("{project}-{profile}")))
    });
    let is_it = |agent: &Agent| {
        names(agent, repository)
            && agent.profile.as_ref().map(|it| it.name) == wanted
            && (wanted.is_some() || [&short, &long].iter().any(|it| it.eq_ignore_ascii_case(&agent.name)))
    };
    match policy.agents.values().find(|agent| is_it(agent)) {
        Some(agent) => agent.name.clone(),
        None if policy.agents.keys().any(|name| name.eq_ignore_ascii_case(&short)) => long,
        None => short,
    }
}

fn names(agent: &Agent, repository: &str) -> bool {
    agent.repos.patterns().iter().any(|known| known.eq_ignore_ascii_case(repository))
}

fn describe(entry: &Entry<'_>, file: &Path, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Added the agent {} to {}.", entry.name, file.display())?;
    let writes =
        entry.profile.map_or("", |_| ", push to agent/* and open pull requests; each write asks you");
    writeln!(out, "It may read {}{writes}.", visible(entry.repository))?;
    if !entry.package_hosts.is_empty() {
        writeln!(out, "It may download packages from {}.", entry.package_hosts.join(", "))?;
    }
    describe_keys(entry, out)
}

fn describe_keys(entry: &Entry<'_>, out: &mut impl Write) -> io::Result<()> {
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
            writeln!(out, "For a subscription, run `sandbox init {} --sign-in`.", profile.name)?;
        }
        for other in profile.keys.iter().filter(|other| other.env != key.env) {
            let hint = other.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
            writeln!(out, "Or export {}{hint} and run `init` again.", other.env)?;
        }
    }
    Ok(())
}

fn parse(file: &Path, text: String) -> anyhow::Result<Policy> {
    Policy::parse(&file.to_string_lossy(), text, &Additions::default())
        .map_err(|problem| anyhow!("{problem:#}"))
}

/// Puts `text` in place of the last `replaced` bytes. The file itself is kept, with its links, owner and mode.
fn write_end(file: &Path, replaced: usize, text: &str) -> io::Result<()> {
    file.parent().into_iter().try_for_each(fs::create_dir_all)?;
    let mut file = File::options().append(true).create(true).open(file)?;
    if replaced > 0 {
        file.set_len(file.metadata()?.len().saturating_sub(replaced as u64))?;
    }
    file.write_all(text.as_bytes())
}
