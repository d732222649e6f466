//! `sandbox receipts verify`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::ensure;
use sandbox_common::text::visible;
use sandbox_receipts::{Proof, Proven, Sequences, Status, Trust, Verification};
use serde_json::{Value, json};

use super::logs::{Logs, name, open_output};
use super::show::remarks;
use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    listing: Listing,
}

/// One verdict, for people and for programs.
struct Finding {
    status: Status,
    text: String,
    json: Value,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = args.logs.reader()?;
    ensure!(!reader.files.is_empty(), "no run has left receipts yet: name a file or a folder");
    let mut out = open_output(&args.listing.destination)?;
    let (mut worst, mut sequences) = (Status::Complete, Sequences::default());
    let mut tell = |finding: Finding| {
        worst = worst.max(finding.status);
        let written = reader.bar.suspend(|| {
            let line = if args.listing.json { finding.json.to_string() } else { finding.text };
            writeln!(out, "{line}").and_then(|()| out.flush())
        });
        // In `verify | head` the exit status must still speak for every log.
        written
            .map_err(anyhow::Error::from)
            .or_else(|it| if output::is_closed_pipe(&it) { Ok(()) } else { Err(it) })
    };
    for file in &reader.files {
        if let Some(proof) = Proof::find(file)? {
            tell(of_proof(file, &proof, &reader.trust))?;
            continue;
        }
        let log = reader.open(file)?;
        sequences.add(log.verification());
        tell(of_log(file, log.verification()))?;
    }
    for found in sequences.irregularities() {
        tell(Finding { status: found.status(), text: found.to_string(), json: json!(found) })?;
    }
    Ok(exit_code(worst))
}

pub fn exit_code(status: Status) -> ExitCode {
    ExitCode::from(match status {
        Status::Complete => 0,
        Status::Altered => 1,
        Status::Unfinished => 3,
        Status::Untrusted => 4,
    })
}

fn of_log(file: &Path, found: &Verification) -> Finding {
    let (header, signed) = (found.header.as_ref(), found.signed.as_ref());
    let root = signed.filter(|_| found.status == Status::Complete).map(|it| format!(", root {}", it.root));
    Finding {
        status: found.status,
        text: format!("{}: {found}{}", name(file), root.unwrap_or_default()),
        json: json!({
            "file": file.to_string_lossy(), "status": found.status, "fault": found.fault, "run": found.run(),
            "host_id": header.map(|it| &it.host_id), "number": header.map(|it| it.number),
            "key": header.map(|it| &it.signer.host_key), "ci": header.map(|it| &it.ci), "calls": found.calls,
            "unsigned": found.unsigned_lines(), "size": signed.map(|it| it.size), "root": signed.map(|it| &it.root),
        }),
    }
}

fn of_proof(file: &Path, proof: &[u8], trust: &Trust) -> Finding {
    let (status, text, mut json) = match Proof::verify(proof, trust) {
        Err(problem) => {
            (Status::Altered, format!("altered: {problem}"), json!({ "fault": { "problem": problem } }))
        }
        Ok(Proven {
            status: status @ (Status::Complete | Status::Unfinished),
            key,
            checkpoint,
            mut call,
        }) => {
            let omitted = call.outcome.take_if(|_| status == Status::Unfinished);
            let caveat =
                omitted.map_or("", |_| "; unfinished: this proof does not include the write's outcome");
            let text = format!(
                "proves {}:{}, signed by key {key}: at {:.3}, {} asked {}: {}; {}{caveat}",
                checkpoint.run,
                call.seq,
                call.time,
                call.agent,
                call.request(),
                call.decision,
                remarks(&call)
            );
            (
                status,
                text,
                json!({ "run": checkpoint.run, "size": checkpoint.size, "root": checkpoint.root, "call": call }),
            )
        }
        Ok(Proven { status, key, .. }) => {
            (status, format!("untrusted: signed by key {key}; name its public key with --key"), json!({}))
        }
    };
    (json["file"], json["status"]) = (json!(file.to_string_lossy()), json!(status));
    Finding { status, text: format!("{}: {}", name(file), visible(&text)), json }
}
