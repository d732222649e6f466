//! The flags that say what becomes of writes, and the closing lines about those that were not sent.

use std::path::PathBuf;

use sandbox_assembly::{BundleFile, Unsent, Writes};
use sandbox_common::text::{count, grouped, visible};

use crate::output::say;

/// The flags that say what becomes of writes.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Writes")]
pub struct WriteArgs {
    /// What the agent was told to do; `auto` approves only writes that this asks for
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// Send no write: answer each as if it had worked, and list them at the end
    #[arg(long)]
    pub dry_run: bool,
    /// Like --dry-run, and keep the writes in a signed bundle for `sandbox apply`
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    pub defer: Option<PathBuf>,
}

impl WriteArgs {
    /// For `--defer`, this removes an earlier bundle.
    pub fn choose(&self) -> anyhow::Result<Writes> {
        Ok(match &self.defer {
            Some(path) => Writes::Defer(BundleFile::reserve(path)?),
            None if self.dry_run => Writes::DryRun,
            None => Writes::Send,
        })
    }
}

pub fn report(unsent: Unsent<'_>) {
    closing_lines(unsent).iter().for_each(say);
}

pub fn closing_lines(unsent: Unsent<'_>) -> Vec<String> {
    let (summary, bundle) = match unsent {
        Unsent::Waiting(0) => return Vec::new(),
        Unsent::Waiting(waiting) => {
            let waiting = count(waiting as u64, "request");
            return vec![format!("{waiting} left waiting for approval: see `sandbox approvals list`")];
        }
        Unsent::DryRun(summary) => (summary, None),
        Unsent::Deferred(summary, bundle) => (summary, Some(bundle.display())),
    };
    let (writes, asks) = (count(summary.writes, "write"), count(summary.asks, "time"));
    let mut lines = vec![match bundle {
        Some(path) => {
            format!("deferred {writes}, which would have asked {asks}; send with `sandbox apply {path}`")
        }
        None => format!("dry run: would have sent {writes} and asked {asks}"),
    }];
    for (title, asks) in &summary.first {
        lines.push(format!("  {}{}", if *asks { "[asks] " } else { "       " }, visible(title)));
    }
    let unlisted = summary.writes - summary.first.len() as u64;
    lines
        .extend((unlisted > 0).then(|| format!("  and {} more, which the receipts list", grouped(unlisted))));
    lines
}
