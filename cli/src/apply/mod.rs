//! `sandbox apply`: shows the writes of a bundle, and sends them through the pipeline.

mod sender;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use sandbox_assembly::{Assembly, Plan, Running, Writes};
use sandbox_common::text::{count, visible};
use sandbox_github::Hosts;
use sandbox_host::HostCommands;
use sandbox_proxy::dry_run::Bundle;
use sandbox_receipts::{Opening, Trust, person};
use sandbox_state::journal::{Journal, Step};

use crate::approvals::show;
use crate::output::say;
use crate::policy::PolicyArgs;
use crate::{paths, store};
use sender::Sender;

#[derive(clap::Args)]
pub struct Args {
    /// The bundle that `sandbox run --defer` wrote
    file: PathBuf,
    /// Send without asking, except for the writes that always ask
    #[arg(long, short)]
    yes: bool,
    /// Only check the bundle and show its writes
    #[arg(long, conflicts_with = "yes")]
    show: bool,
    /// A file of public keys that may have signed the bundle [default: this host's keys]
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// What became of a write that an earlier apply was interrupted in
    #[arg(long, value_name = "OUTCOME")]
    assume: Option<Assumption>,
    /// Write the receipts to this file [default: a new file in the state folder]
    #[arg(long, value_name = "FILE")]
    receipts: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Assumption {
    /// It took effect: go on with the next
    Sent,
    /// It did not: send it now
    Unsent,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let state = paths::state()?;
    let bundle = Bundle::open(&args.file, &Trust::load(&args.key, &state)?);
    let bundle = bundle.with_context(|| format!("cannot apply {}", args.file.display()))?;
    if args.show {
        return display(&bundle, 0).map(|()| ExitCode::SUCCESS);
    }
    let (live, agent) = args.policy.load()?;
    let (live, how) = (Arc::new(live), if args.yes { "apply --yes" } else { "apply" });
    let assembly = Assembly::open(Plan {
        live: live.clone(),
        state: state.clone(),
        commands: HostCommands::without_agent(),
        writes: Writes::ReviewedBy(format!("{} ({how}, bundle {:.12})", person(), bundle.digest)),
        task: None,
    })?;
    let journal = Journal::new(assembly.access.store.clone(), &bundle.digest);

    store::block_on(async {
        let (first, total) = (first_unfinished(&journal, &bundle, args.assume).await?, bundle.writes.len());
        if first == total {
            say(if total == 0 {
                "the bundle holds no write"
            } else {
                "every write has been applied already"
            });
            return Ok(ExitCode::SUCCESS);
        }
        if first > 0 {
            say(format_args!("resuming: {first} of {} had been applied", count(total as u64, "write")));
        }
        // Unlike a listing, this is not finished when its reader goes away.
        display(&bundle, first).map_err(|cause| anyhow::anyhow!("cannot show the writes: {cause}"))?;
        ensure!(args.yes || confirm(total - first)?, "nothing was sent");

        let opening = Opening {
            agent: Some(agent.clone()),
            command: vec!["sandbox".into(), "apply".into(), args.file.display().to_string()],
            policy: live.starting().agents[&agent].effective(),
            deferred_by: Some(bundle.run.clone()),
            ..Opening::default()
        };
        let Running { proxy, log, receipts, .. } = assembly.start(args.receipts, opening)?;
        let hosts = Hosts::new(live.starting().settings.host.as_deref());
        let sender = Sender {
            proxy: &proxy,
            agent: &agent,
            hosts,
            journal,
            spool_folder: &state,
            has_asked: !args.yes,
        };
        let sent = sender.send_all(bundle).await;
        proxy.finish().await;
        log.close(Some(sent.is_err().into()))?;
        say(format_args!("receipts: {}", receipts.display()));
        sent.map(|()| ExitCode::SUCCESS)
    })
}

/// Where to go on. That is unknown after an interruption in mid-write, unless the person says.
async fn first_unfinished(
    journal: &Journal,
    bundle: &Bundle,
    assume: Option<Assumption>,
) -> anyhow::Result<usize> {
    for (index, write) in bundle.writes.iter().enumerate() {
        match (journal.step(index).await?, assume) {
            (Some(Step::Done(_)), _) => {}
            (None, _) => return Ok(index),
            (begun, Some(Assumption::Unsent)) => {
                journal.advance(index, begun, None).await?;
                return Ok(index);
            }
            (begun, Some(Assumption::Sent)) => {
                journal.advance(index, begun, Some(sender::done(write, &serde_json::Value::Null))).await?;
            }
            (_, None) => bail!("write {} ({}) {}", index + 1, visible(&write.shown.title), sender::UNKNOWN),
        }
    }
    Ok(bundle.writes.len())
}

fn display(bundle: &Bundle, first: usize) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    for (write, number) in bundle.writes.iter().zip(1..).skip(first) {
        let heading = format!("Write {number} of {}: {}", bundle.writes.len(), write.shown.operation);
        writeln!(out, "{}\n{}\n", visible(&heading), show::effect(&write.shown, show::width()).join("\n"))?;
    }
    Ok(())
}

fn confirm(writes: usize) -> anyhow::Result<bool> {
    let question = format!("Send {} to GitHub?", count(writes as u64, "write"));
    crate::output::confirm(&question)?.context("nobody answered, so nothing was sent; pass --yes")
}
