//! `sandbox agents`: suspensions, gateway credentials and the use of caps.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use sandbox_common::text::{count, grouped, visible};
use sandbox_policies::{Policy, agent_name, duration, nearest};
use sandbox_state::{Credentials, Store};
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
    Suspend(Named),
    /// Lift a suspension
    Resume(Named),
    /// Print a new gateway credential for an agent; only its hash is kept
    Issue {
        #[command(flatten)]
        agent: Named,
        /// How long it is valid, such as 12h or 30d [default: until it is revoked]
        #[arg(long, visible_alias = "expires-in", value_name = "DURATION", value_parser = duration)]
        expires: Option<Duration>,
    },
    /// Revoke all gateway credentials of an agent
    Revoke(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The agent's name, as in the policy
    #[arg(value_parser = name)]
    name: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let policy = args.store.policy()?;
    let store = store::open(&policy.settings)?;
    let credentials = Credentials::new(store.clone());
    store::block_on(async {
        match args.command {
            Command::List(listing) => list(&listing, &rows(&policy, &store).await?)?,
            Command::Suspend(Named { name }) => {
                // A mistyped name must not look like a stopped agent, nor may a damaged record of
                // another agent stand in the way.
                let known = rows(&policy, &store).await;
                store.set_suspended(&name, true).await?;
                say(format_args!("{name} is suspended; `sandbox agents resume {name}` lifts that"));
                known.iter().for_each(|known| warn_if_unknown(&name, known));
            }
            Command::Resume(Named { name }) => {
                warn_if_unknown(&name, &rows(&policy, &store).await?);
                store.set_suspended(&name, false).await?;
                say(format_args!("{name} is active"));
            }
            Command::Issue { agent: Named { name }, expires } => {
                let expires = expires.map(|lifetime| Timestamp::now().checked_add(lifetime)).transpose();
                let secret = credentials.issue(&name, expires.context("--expires is too far away")?).await?;
                writeln!(io::stdout(), "{secret}")?;
                say(format_args!("this credential of {name} is shown only once"));
                if !policy.agents.is_empty() && !policy.agents.contains_key(&name) {
                    say(format_args!(
                        "the policy has no agent called {name}; its calls are refused until it does"
                    ));
                }
            }
            Command::Revoke(Named { name }) => {
                let revoked = credentials.revoke(&name).await?;
                anyhow::ensure!(
                    revoked > 0,
                    "{name} has no credential in this store; check the name and --policy"
                );
                say(format_args!("revoked {} of {name}", count(revoked as u64, "credential")));
            }
        }
        Ok(ExitCode::SUCCESS)
    })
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
async fn rows(policy: &Policy, store: &Arc<dyn Store>) -> anyhow::Result<BTreeMap<String, Row>> {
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
    for credential in Credentials::new(store.clone()).list().await? {
        let valid = u64::from(credential.is_valid());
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

fn warn_if_unknown(name: &str, known: &BTreeMap<String, Row>) {
    if !known.contains_key(name) {
        let hint = nearest(name, known.keys().map(String::as_str));
        say(format_args!(
            "warning: no agent called {name} is in the policy or has made a call{}",
            visible(&hint)
        ));
    }
}

fn name(typed: &str) -> Result<String, &'static str> {
    Some(agent_name(typed))
        .filter(|name| name == typed)
        .ok_or("an agent's name is up to 64 letters, digits, `-`, `_` and `.`")
}
