//! `sandbox receipts verify`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox_common::text::{count, visible};
use sandbox_receipts::pruned::Pruned;
use sandbox_receipts::{Proof, Proven, Status, Trust, Verification, bodies};
use serde_json::{Value, json};

use super::logs::{Logs, name, open_output};
use super::show::remarks;
use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    logs: Logs,
    /// Fail unless a checkpoint of these logs has this root, as `verify` or `ship` gave it; may be repeated
    #[arg(long, value_name = "ROOT", value_parser = root)]
    root: Vec<String>,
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
    let mut reader = args.logs.reader()?;
    let is_empty = reader.files.is_empty() && reader.notes.is_empty() && reader.latest.is_none();
    ensure!(!is_empty, "no run has left receipts yet: name a file or a folder");
    reader.trust.pinned_roots.clone_from(&args.root);
    let mut out = open_output(&args.listing.destination)?;
    let (mut worst, mut unseen) = (Status::Complete, args.root.clone());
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
    let mut sequences = reader.sequences(|file, note| tell(of_note(file, note)))?;
    for file in &reader.files {
        if let Some(proof) = Proof::find(file)? {
            let finding = of_proof(file, &proof, &reader.trust);
            unseen.retain(|root| finding.json["root"] != *root);
            tell(finding)?;
            continue;
        }
        let log = reader.open(file)?;
        sequences.add(log.verification());
        unseen.retain(|root| !log.verification().pinned_roots.contains(root));
        tell(of_log(file, log.verification()))?;
        for body in bodies::altered(file)? {
            let (status, text) = (Status::Altered, super::body::altered(&body));
            tell(Finding {
                status,
                text,
                json: json!({ "file": body.to_string_lossy(), "status": status }),
            })?;
        }
    }
    for found in sequences.irregularities() {
        tell(Finding { status: found.status(), text: found.to_string(), json: json!(found) })?;
    }
    for root in unseen {
        let text = format!(
            "altered: no log here has the root {root}, so its log was replaced, cut short or left out"
        );
        tell(Finding {
            status: Status::Altered,
            text,
            json: json!({ "status": Status::Altered, "root": root }),
        })?;
    }
    Ok(super::logs::strict_exit_code(worst))
}

fn root(typed: &str) -> Result<String, &'static str> {
    let is_root = BASE64_STANDARD.decode(typed.trim()).is_ok_and(|bytes| bytes.len() == 32);
    is_root.then(|| typed.trim().to_owned()).ok_or("a root is 44 characters of base64, as `verify` prints it")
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

fn of_note(file: &Path, note: Result<&Pruned, &(Status, String)>) -> Finding {
    let (status, text) = match note {
        Ok(Pruned { time, by, archive, runs }) => {
            let fate = archive.as_ref().map_or("dropped".to_owned(), |archive| format!("moved to {archive}"));
            (Status::Complete, format!("{} {fate} by {by} at {time:.0}", count(runs.len() as u64, "log")))
        }
        Err(verdict) => verdict.clone(),
    };
    let json = json!({ "file": file.to_string_lossy(), "status": status, "pruned": note.ok() });
    Finding { status, text: format!("{}: {}", name(file), visible(&text)), json }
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
