//! `sandbox receipts show`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use indicatif::ProgressDrawTarget;
use sandbox_common::text::{count, shorten, visible};
use sandbox_receipts::{Call, Kind, Verification};
use serde::Serialize;

use super::filter::Filter;
use super::follow::{Sink, Until, follow};
use super::logs::{Logs, exit_code, open_output};
use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    logs: Logs,
    /// Go on showing calls as they are signed: until the named logs end, or for a folder until Ctrl-C
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let out = open_output(&args.listing.destination)?;
    let mut printer = Printer::new(out, args.listing.json, &args.filter);
    if args.follow {
        return follow(&args.logs, Until::End, &mut printer).map(exit_code);
    }
    let reader = args.logs.reader()?;
    if args.listing.destination.output.is_none() && io::stdout().is_terminal() {
        reader.bar.set_draw_target(ProgressDrawTarget::hidden());
    }
    let status = reader.each_call(|log, call| Ok(printer.print(log, &call)?))?;
    printer.out.flush()?;
    if printer.run.is_none() && !printer.json {
        output::say("no call to show");
    }
    Ok(exit_code(status))
}

/// Prints calls, under a heading for each run.
pub struct Printer<'a, W> {
    pub out: W,
    json: bool,
    filter: &'a Filter,
    /// The run and the day that the latest heading named.
    run: Option<(String, i64)>,
}

impl<W: Write> Sink for Printer<'_, W> {
    fn call(&mut self, _: &Path, log: &Verification, call: &Call) -> anyhow::Result<()> {
        Ok(self.print(log, call)?)
    }

    fn pause(&mut self, _: &Path, _: &Verification, _: bool) -> anyhow::Result<()> {
        Ok(self.out.flush()?)
    }
}

impl<'a, W: Write> Printer<'a, W> {
    pub fn new(out: W, json: bool, filter: &'a Filter) -> Self {
        Self { out, json, filter, run: None }
    }

    pub fn print(&mut self, log: &Verification, call: &Call) -> io::Result<()> {
        #[derive(Serialize)]
        struct InRun<'a> {
            #[serde(flatten)]
            call: &'a Call,
            run: &'a str,
        }
        if !self.filter.admits(call) {
            return Ok(());
        }
        if self.json {
            return output::json_line(&mut self.out, &InRun { call, run: log.run() });
        }
        let day = call.time.as_second().div_euclid(24 * 3600);
        if self.run.as_ref().is_none_or(|(run, known)| run != log.run() || *known != day) {
            let gap = if self.run.replace((log.run().to_owned(), day)).is_some() { "\n" } else { "" };
            let title = format!(
                "Run {} on {}: {}",
                log.run(),
                call.time.strftime("%F"),
                shorten(&log.subject().1, 70)
            );
            writeln!(self.out, "{gap}{}", visible(&title))?;
            let origin = log.origin();
            if !origin.is_empty() {
                writeln!(self.out, "By {}", visible(&origin))?;
            }
            self.row(["SEQ", "UTC", "AGENT", "DECISION", "STATUS", "CALL", "RULE OR REASON"])?;
        }
        let status = call.status.map(|status| status.to_string()).unwrap_or_default();
        let (seq, time) = (call.seq.to_string(), call.time.strftime("%T").to_string());
        let request = call.request();
        self.row([
            &seq,
            &time,
            &call.agent,
            call.decision.as_str(),
            &status,
            &shorten(&request, 200),
            &remarks(call),
        ])
    }

    /// The widths are fixed, since rows are printed as they are read.
    fn row(&mut self, cells: [&str; 7]) -> io::Result<()> {
        let [seq, time, agent, decision, status, call, why] = cells.map(visible);
        let row = format!("{seq:>5}  {time:8}  {agent:10}  {decision:8}  {status:6}  {call:48}  {why}");
        writeln!(self.out, "{}", row.trim_end())
    }
}

/// Why the call was admitted or refused, and what came of it.
pub fn remarks(call: &Call) -> String {
    let grounds = match (&call.reason, &call.rule) {
        (Some(reason), Some(rule)) => format!("{reason} ({rule})"),
        _ => call.grounds().to_owned(),
    };
    let remarks = [
        (call.kind == Kind::Lookup).then(|| "look-up".to_owned()),
        Some(grounds).filter(|grounds| !grounds.is_empty()),
        call.approval.as_ref().map(|approval| format!("approval: {approval}")),
        call.outcome.as_ref().map(ToString::to_string),
        call.traffic.map(|traffic| traffic.to_string()),
        (!call.commits.is_empty()).then(|| count(call.commits.len() as u64, "commit")),
        (!call.always_ask.is_empty()).then(|| call.always_ask.join(", ")),
        call.program.as_ref().map(|program| format!("by {program}")),
        call.credential.as_ref().map(|id| format!("credential {id}")),
        call.address.map(|address| format!("from {address}")),
        (!call.signed).then(|| "UNSIGNED".to_owned()),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
