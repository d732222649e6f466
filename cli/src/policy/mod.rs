//! `sandbox policy`, and the flags by which every command finds its policy.

pub mod accept;
mod flags;

use std::process::ExitCode;

pub use flags::{PolicyArgs, load_file};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Accept a policy file that changed while an agent could write it
    Accept(accept::Args),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Accept(args) => accept::run(args),
    }
}
