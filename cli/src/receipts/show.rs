//! `sandbox receipts show`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use indicatif::ProgressDrawTarget;
use sandbox_common::text::{shorten, visible};
use sandbox_receipts::{Call, Follower, Kind, Status, Verification};
use serde::Serialize;

use super::filter::Filter;
use super::logs::{Logs, exit_code, open_output, warn};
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
    let mut printer = Printer { out, json: args.listing.json, filter: &args.filter, run: None };
    if args.follow {
        return follow(&args.logs, &mut printer).map(exit_code);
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

fn follow(logs: &Logs, printer: &mut Printer<'_, impl Write>) -> anyhow::Result<Status> {
    let is_open_ended = !logs.last && (logs.paths.is_empty() || logs.paths.iter().any(|path| path.is_dir()));
    let (mut files, mut followers, mut worst) = (logs.files()?, BTreeMap::new(), Status::Complete);
    loop {
        // The first run of a host makes its key.
        let trust = logs.trust()?;
        for file in &files {
            if !followers.contains_key(file) {
                followers.insert(file.clone(), Some(Follower::open(file)?));
            }
            let Some(Some(follower)) = followers.get_mut(file) else { continue };
            if let Some(found) =
                follower.advance(&trust, |log, call| anyhow::Ok(printer.print(log, &call)?))?
            {
                printer.out.flush()?;
                warn(file, &found);
                worst = worst.max(found.status);
                followers.insert(file.clone(), None);
            }
        }
        printer.out.flush()?;
        if !is_open_ended && followers.values().all(Option::is_none) {
            return Ok(worst);
        }
        thread::sleep(Duration::from_millis(100));
        if is_open_ended {
            files = logs.files()?;
        }
    }
}

struct Printer<'a, W> {
    out: W,
    json: bool,
    filter: &'a Filter,
    /// The run and the day that the latest heading named.
    run: Option<(String, i64)>,
}

impl<W: Write> Printer<'_, W> {
    fn print(&mut self, log: &Verification, call: &Call) -> io::Result<()> {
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
        (!call.signed).then(|| "UNSIGNED".to_owned()),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
