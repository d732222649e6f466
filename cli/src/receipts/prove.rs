//! `sandbox receipts prove`.

use std::io::Write;
use std::process::ExitCode;

use sandbox_receipts::{Proof, Status};

use super::logs::{OneCall, exit_code, open_output};
use crate::output::Destination;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    call: OneCall,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (log, seq) = args.call.open()?;
    let status = log.verification().status;
    if status != Status::Altered {
        let (proof, mut out) = (Proof::of(&log, seq)?, open_output(&args.destination)?);
        writeln!(out, "{}", serde_json::to_string_pretty(&proof)?)?;
        out.flush()?;
    }
    Ok(exit_code(status))
}
