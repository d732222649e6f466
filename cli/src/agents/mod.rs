//! `sandbox agents`: suspensions, gateway credentials and the use of caps.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use sandbox_assembly::Access;
use sandbox_common::text::{count, grouped, visible};
use sandbox_policies::{agent_name, duration, nearest};
use sandbox_state::credentials::{self, Listed};
use sandbox_state::{Credentials, EVERYONE};
use serde::Serialize;

use crate::output::{self, Listing, say};
use crate::store::{self, StoreArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each agent's state, its use of the hourly cap and its credentials
    List(Listing),
    /// Refuse an agent's calls from the next one on, in runs and gateways alike
    Suspend {
        #[command(flatten)]
        target: Target,
        /// Also end every process in its runs
        #[arg(long)]
        kill: bool,
    },
    /// Lift a suspension
    Resume(Target),
    /// Print a new gateway credential for an agent; only its hash is kept
    Issue {
        #[command(flatten)]
        agent: Named,
        /// How long it is valid, such as 12h or 30d [default: until it is revoked]
        #[arg(long, visible_alias = "expires-in", value_name = "DURATION", value_parser = duration)]
        expires: Option<Duration>,
    },
    /// In a shared store, sign an agent's credentials that version 0.1.0 or a former approver issued
    Adopt(Named),
    /// Revoke all gateway credentials of an agent
    Revoke(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The agent's name, as in the policy
    #[arg(value_parser = name)]
    name: String,
}

/// One agent, or all of them.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// The agent's name, as in the policy
    #[arg(value_parser = name)]
    name: Option<String>,
    /// Every agent of the store, also those made of flags and those that have yet to run
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let access = args.store.open()?;
    let (credentials, store) = (Credentials::new(access.store.clone()), access.name());
    store::block_on(async {
        match args.command {
            Command::List(listing) => list(&listing, &rows(&access).await?)?,
            Command::Suspend { target, kill } => {
                let (name, title, word) = target.resolve(&access).await?;
                access.suspend(name, kill).await?;
                let ending = if kill { ", and its runs end within a second or two" } else { "" };
                say(format_args!(
                    "{title} is suspended in {store}{ending}; `sandbox agents resume {word}` lifts that"
                ));
            }
            Command::Resume(target) => {
                let (name, title, _) = target.resolve(&access).await?;
                access.resume(name).await?;
                say(format_args!("the suspension of {title} is lifted in {store}"));
                let standings = access.store.standings().await?;
                for other in
                    standings.iter().filter(|it| it.suspended && (target.all || it.agent == EVERYONE))
                {
                    let word = if other.agent == EVERYONE { "--all".into() } else { visible(&other.agent) };
                    say(format_args!("another still holds, until `sandbox agents resume {word}`"));
                }
            }
            Command::Issue { agent: Named { name }, expires } => {
                let expires = expires.map(|lifetime| Timestamp::now().checked_add(lifetime)).transpose();
                let (expires, secret) =
                    (expires.context("--expires is too far away")?, credentials::generate());
                let id = credentials::id(&secret);
                access
                    .recorded("issue", &name, Some(id.clone()), credentials.issue(&secret, &name, expires))
                    .await?;
                writeln!(io::stdout(), "{secret}")?;
                say(format_args!("this credential of {name} is shown only once; receipts call it {id}"));
                let agents = &access.live.starting().agents;
                if !agents.is_empty() && !agents.contains_key(&name) {
                    say(format_args!(
                        "the policy has no agent called {name}; its calls are refused until it does"
                    ));
                }
            }
            Command::Adopt(Named { name }) => {
                let mut unsigned = credentials.list().await?;
                unsigned.retain(|it| {
                    it.credential.agent == name && it.credential.is_current() && !it.is_vouched_for
                });
                ensure!(!unsigned.is_empty(), "{name} has no credential that lacks a signature in {store}");
                for Listed { id, credential, .. } in unsigned {
                    if access
                        .recorded("adopt", &name, Some(id.clone()), credentials.adopt(&name, &id))
                        .await?
                    {
                        say(format_args!("signed {}, issued at {:.0}", visible(&id), credential.issued));
                    }
                }
            }
            Command::Revoke(Named { name }) => {
                let revoked = access.recorded("revoke", &name, None, credentials.revoke(&name)).await?;
                ensure!(revoked > 0, "{name} has no credential in {store}; check the name and --policy");
                say(format_args!("revoked {} of {name} in {store}", count(revoked as u64, "credential")));
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Target {
    /// Its name in the store, in a sentence, and in a command. A mistyped name or the wrong store must not
    /// look like a stopped agent.
    async fn resolve(&self, access: &Access) -> anyhow::Result<(&str, &str, &str)> {
        let Some(name) = &self.name else { return Ok((EVERYONE, "every agent", "--all")) };
        // A damaged record of another agent must not stand in the way.
        if let Some(known) = rows(access).await.ok().filter(|known| !known.contains_key(name)) {
            let hint = nearest(name, known.keys().map(String::as_str));
            bail!(
                "nothing was changed: {} knows no agent called {name}; name the policy of its run or gateway with --policy{}",
                access.name(),
                visible(&hint)
            );
        }
        Ok((name, name, name))
    }
}

#[derive(Serialize)]
struct Row {
    agent: String,
    state: &'static str,
    calls_in_last_hour: u64,
    /// Unknown for an agent that is not in the policy.
    calls_per_hour: Option<u32>,
    /// How many are valid.
    credentials: u64,
}

/// Every agent that the policy or the store knows.
async fn rows(Access { store, live, .. }: &Access) -> anyhow::Result<BTreeMap<String, Row>> {
    let policy = live.starting();
    let blank = |agent: &String| Row {
        agent: agent.clone(),
        state: "active",
        calls_in_last_hour: 0,
        calls_per_hour: policy.agents.get(agent).map(|agent| agent.calls_per_hour),
        credentials: 0,
    };
    let mut rows: BTreeMap<_, _> = policy.agents.keys().map(|name| (name.clone(), blank(name))).collect();
    for standing in store.standings().await? {
        let row = rows.entry(standing.agent).or_insert_with_key(blank);
        row.calls_in_last_hour = standing.calls_in_last_hour;
        if standing.suspended {
            row.state = "suspended";
        }
    }
    if rows.remove(EVERYONE).is_some() {
        say("every agent is suspended; `sandbox agents resume --all` lifts that");
        rows.values_mut().for_each(|row| row.state = "suspended");
    }
    for Listed { credential, is_vouched_for, .. } in Credentials::new(store.clone()).list().await? {
        if credential.is_current() && !is_vouched_for {
            let agent = visible(&credential.agent);
            say(format_args!(
                "a credential of {agent} does not count, since no approver signed it: see `sandbox agents adopt`"
            ));
        }
        let valid = u64::from(credential.is_current() && is_vouched_for);
        rows.entry(credential.agent).or_insert_with_key(blank).credentials += valid;
    }
    Ok(rows)
}

fn list(listing: &Listing, rows: &BTreeMap<String, Row>) -> anyhow::Result<()> {
    let mut out = listing.destination.open()?;
    if listing.json {
        rows.values().try_for_each(|row| output::json_line(&mut out, row))?;
    } else if rows.is_empty() {
        say("no agent has run yet, and the policy names none");
    } else {
        let cells = |row: &Row| {
            let cap = row.calls_per_hour.map(|cap| format!(" of {}", grouped(cap.into())));
            let calls = grouped(row.calls_in_last_hour) + &cap.unwrap_or_default();
            [visible(&row.agent).into_owned(), row.state.to_owned(), calls, row.credentials.to_string()]
        };
        let heading = ["AGENT", "STATE", "CALLS IN THE LAST HOUR", "CREDENTIALS"];
        output::table(&mut out, heading, &rows.values().map(cells).collect::<Vec<_>>())?;
    }
    Ok(out.flush()?)
}

fn name(typed: &str) -> Result<String, &'static str> {
    Some(agent_name(typed))
        .filter(|name| name == typed)
        .ok_or("an agent's name is up to 64 letters, digits, `-`, `_` and `.`")
}
