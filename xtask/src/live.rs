//! `cargo xtask live`: tries on GitHub itself what the sandbox believes about it.

use std::env;
use std::process::Command;

use anyhow::ensure;
use sandbox_tests::{TOKEN, World};

use crate::execute::execute;
use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// A scratch repository with one commit or more, to which the token in GITHUB_TOKEN can write
    #[arg(value_name = "OWNER/NAME")]
    repository: String,
    /// Ask the stand-in, whose repository is acme/app, in place of GitHub
    #[arg(long)]
    stand_in: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    tools::require(&[("python3", "python3")])?;
    let arguments = ["-c", include_str!("live.py"), &args.repository];
    if args.stand_in {
        tools::require(&tools::FOR_A_WORLD)?;
        let world = World::new();
        return execute(
            &mut world.outside("python3").env("GITHUB_TOKEN", TOKEN).args(arguments).into_command(),
        );
    }
    ensure!(
        env::var_os("GITHUB_TOKEN").is_some(),
        "set GITHUB_TOKEN to a token that can write to {}",
        args.repository
    );
    execute(Command::new("python3").args(arguments))
}
