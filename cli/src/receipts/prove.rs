//! `sandbox receipts prove`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use sandbox_receipts::{Proof, Status};

use super::logs::{Logs, exit_code, open_output, warn};
use crate::output::Destination;

#[derive(clap::Args)]
pub struct Args {
    /// A log or the id of a run; or RUN:SEQ, as a refusal names its receipt
    #[arg(value_name = "RECEIPTS")]
    log: PathBuf,
    /// The call's number, as `receipts show` gives it
    seq: Option<u64>,
    /// Trust the public keys in this file, in place of this host's; may be repeated
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let in_one =
        || args.log.to_str()?.rsplit_once(':').and_then(|(run, seq)| Some((run.into(), seq.parse().ok()?)));
    let named = args.seq.map(|seq| (args.log.clone(), seq)).or_else(in_one);
    let (log, seq) =
        named.context("name the call too, by the number that `sandbox receipts show` gives it")?;
    let reader = Logs { paths: vec![log], last: false, keys: args.keys }.reader()?;
    let [file] = &reader.files[..] else { bail!("name one log, not a folder of them") };
    let log = reader.open(file)?;
    reader.bar.finish_and_clear();
    let status = log.verification().status;
    warn(file, log.verification());
    if status != Status::Altered {
        let (proof, mut out) = (Proof::of(&log, seq)?, open_output(&args.destination)?);
        writeln!(out, "{}", serde_json::to_string_pretty(&proof)?)?;
        out.flush()?;
    }
    Ok(exit_code(status))
}
