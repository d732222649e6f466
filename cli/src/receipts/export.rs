//! `sandbox receipts export`.

use std::io::Write;
use std::process::ExitCode;

use sandbox_receipts::export::{Csv, ocsf};

use super::filter::Filter;
use super::logs::{Logs, exit_code, open_output};
use crate::output::{self, Destination};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    logs: Logs,
    /// [default: csv if --output ends in .csv, else ocsf]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// OCSF HTTP Activity events, one JSON object a line
    Ocsf,
    /// A table for spreadsheets
    Csv,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (reader, mut out) = (args.logs.reader()?, open_output(&args.destination)?);
    let by_name = if args.destination.ends_in("csv") { Format::Csv } else { Format::Ocsf };
    let status = match args.format.unwrap_or(by_name) {
        Format::Ocsf => reader.each_call(|log, call| {
            if args.filter.admits(&call) {
                output::json_line(&mut out, &ocsf(log, &call))?;
            }
            Ok(())
        })?,
        Format::Csv => {
            let mut csv = Csv::new(&mut out)?;
            let status = reader.each_call(|log, call| {
                if args.filter.admits(&call) {
                    csv.add(log, &call)?;
                }
                Ok(())
            })?;
            csv.finish()?;
            status
        }
    };
    out.flush()?;
    Ok(exit_code(status))
}
