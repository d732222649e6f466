//! `sandbox receipts list`.

use std::io::Write;
use std::process::ExitCode;

use sandbox_common::text::{grouped, shorten, visible};
use serde_json::json;

use super::logs::{Logs, open_output};
use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    listing: Listing,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (reader, mut out) = (args.logs.reader()?, open_output(&args.listing.destination)?);
    let mut rows = Vec::new();
    reader.each_log(|log, calls| {
        let found = log.verification();
        let (mut writes, mut refused) = (0, found.counted.values().fold(0, |sum: u64, it| sum.saturating_add(*it)));
        for call in calls {
            let call = call?;
            writes += u64::from(call.outcome.is_some());
            refused = refused.saturating_add(call.reason.is_some().into());
        }
        let (agent, command) = found.subject();
        if args.listing.json {
            let header = found.header.as_ref();
            let run = json!({
                "run": found.run(), "file": log.path().to_string_lossy(), "status": found.status,
                "number": header.map(|it| it.number), "agent": header.map(|it| &it.opening.agent),
                "command": header.map(|it| &it.opening.command), "started": found.started, "ended": found.ended,
                "exit_status": found.exit_status, "calls": found.calls, "writes": writes, "refused": refused,
                "context": header.map(|it| &it.context), "commit": header.map(|it| &it.opening.commit),
                "ci": header.map(|it| &it.ci), "identities": found.identities, "act": header.map(|it| &it.opening.act),
                "deferred_by": header.map(|it| &it.opening.deferred_by), "ceilings": header.map(|it| &it.opening.ceilings),
                "workspace": found.workspace,
            });
            return Ok(output::json_line(&mut out, &run)?);
        }
        let exit = found.exit_status.map(|status| status.to_string()).unwrap_or_default();
        let [calls, writes, refused] = [found.calls, writes, refused].map(grouped);
        let user = found.header.as_ref().and_then(|it| it.context.as_ref()).map_or("", |it| &it.user);
        let cells =
            [found.run(), user, agent, &calls, &writes, &refused, &exit, &found.status.to_string(), &shorten(&command, 50)];
        rows.push(cells.map(|cell| visible(cell).into_owned()));
        Ok(())
    })?;
    if reader.files.is_empty() {
        output::say("no run has left receipts yet");
    } else if !args.listing.json {
        output::table(
            &mut out,
            ["RUN", "USER", "AGENT", "CALLS", "WRITES", "REFUSED", "EXIT", "LOG", "COMMAND"],
            &rows,
        )?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
