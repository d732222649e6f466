//! `sandbox approvals`.

mod oversight;

use std::process::ExitCode;

pub use oversight::{OversightArgs, attach_terminal, conclude};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    todo!()
}
