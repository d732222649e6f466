//! `sandbox policy`, and the flags by which every command finds its policy.

pub mod accept;
mod check;
pub mod choose;
mod explain;
mod flags;
mod presets;
mod replay;
mod suggest;

use std::process::ExitCode;

pub use flags::{PolicyArgs, load_file};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a policy, and warn of rules that can never match
    Check(Box<check::Args>),
    /// Show the verdict on one request and the line that decides it, offline
    Explain(Box<explain::Args>),
    /// Write the narrowest policy that admits what some runs did
    Suggest(suggest::Args),
    /// List the presets, or show what one admits
    Presets(presets::Args),
    /// Accept a policy file that changed while an agent could write it
    Accept(accept::Args),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Check(args) => check::run(*args),
        Command::Explain(args) => explain::run(*args),
        Command::Suggest(args) => suggest::run(args),
        Command::Presets(args) => presets::run(args),
        Command::Accept(args) => accept::run(args),
    }
}
