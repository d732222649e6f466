//! `sandbox receipts`.

mod body;
mod export;
mod filter;
mod find;
mod follow;
mod list;
mod logs;
mod prove;
mod prune;
mod report;
mod ship;
mod show;
mod verify;

use std::process::ExitCode;

pub use filter::time;
pub use logs::{Logs, exit_code, open_output};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List runs, each with its verdict
    List(list::Args),
    /// Show calls, across runs
    Show(show::Args),
    /// Find the calls and runs behind a commit, a URL, a number or any text
    Find(find::Args),
    /// Print what a write said
    Body(body::Args),
    /// Check logs and proofs
    #[command(
        after_help = "Exit status: 0 complete, 1 altered, 2 bad usage, 3 intact but unfinished or with \
                            runs missing, 4 signed by a key that is not trusted."
    )]
    Verify(verify::Args),
    /// Write one self-contained page about some runs
    Report(report::Args),
    /// Write calls as OCSF events or CSV
    Export(export::Args),
    /// Write a small file that proves one call and shows no other
    Prove(prove::Args),
    /// Follow the logs, and deliver their events to a SIEM or a collector
    Ship(ship::Args),
    /// Archive or drop old logs, and leave a signed note in their place
    Prune(prune::Args),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let result = match args.command {
        Command::List(args) => list::run(args),
        Command::Show(args) => show::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Report(args) => report::run(args),
        Command::Export(args) => export::run(args),
        Command::Prove(args) => prove::run(args),
        Command::Find(args) => find::run(args),
        Command::Body(args) => body::run(args),
        Command::Ship(args) => ship::run(args),
        Command::Prune(args) => prune::run(args),
    };
    // Here status 1 says that a log was altered, which a mistyped name must not.
    result.or_else(|error| {
        if output::is_closed_pipe(&error) {
            return Err(error);
        }
        output::say(format_args!("{error:#}"));
        Ok(ExitCode::from(2))
    })
}
