//! `sandbox policy`, and the flags by which every command finds its policy.

pub mod accept;
mod check;
pub mod choose;
mod explain;
mod flags;
mod presets;
mod replay;
mod suggest;
mod test;

use std::process::ExitCode;

pub use flags::{Ceilings, PolicyArgs, load_file};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a policy, and warn of risks and of rules that can never match
    Check(Box<check::Args>),
    /// Show the verdict on one request and the line that decides it, offline
    Explain(Box<explain::Args>),
    /// Check that a file of requests gets the verdicts that it expects, offline
    Test(Box<test::Args>),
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
        Command::Test(args) => test::run(*args),
        Command::Suggest(args) => suggest::run(args),
        Command::Presets(args) => presets::run(args),
        Command::Accept(args) => accept::run(args),
    }
}
