//! `sandbox receipts body`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, bail, ensure};
use sandbox_common::text::visible;
use sandbox_receipts::bodies::{Stored, folder_of, has_digest};
use sandbox_receipts::{Call, Decision, LogFile, Status};

use super::logs::{OneCall, exit_code, name, open_output};
use crate::output::{self, Destination};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    call: OneCall,
    /// Decrypt with the secret key in this file, through the `age` program
    #[arg(long, short, value_name = "FILE")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (log, seq) = args.call.open()?;
    let status = log.verification().status;
    let call = match log.calls().find(|call| call.as_ref().map_or(true, |call| call.seq == seq)) {
        Some(call) => call?,
        None if status == Status::Altered => return Ok(exit_code(status)),
        None => bail!("line {seq} is not a call; `sandbox receipts show` numbers the calls"),
    };
    let digest = call.body_sha256.as_deref().context("this call had no body")?;
    let (body, file) = match Stored::find(log.path(), digest) {
        Some(Stored::Plain(file)) => {
            (fs::read(&file).with_context(|| format!("cannot read {}", name(&file)))?, file)
        }
        Some(Stored::Encrypted(file)) => (decrypt(&file, args.identity.as_deref())?, file),
        None => bail!("there is only the body's digest, {}: {}", visible(digest), why_absent(&log, &call)),
    };
    if !has_digest(&body, digest) {
        output::say(altered(&file));
        return Ok(exit_code(Status::Altered));
    }
    let mut out = open_output(&args.destination)?;
    if args.destination.output.is_none() && io::stdout().is_terminal() {
        String::from_utf8_lossy(&body).lines().try_for_each(|line| writeln!(out, "{}", visible(line)))?;
    } else {
        out.write_all(&body)?;
    }
    out.flush()?;
    Ok(exit_code(status))
}

/// What is said of a body that was changed.
pub fn altered(file: &Path) -> String {
    format!("{}: altered: it does not match the digest in the receipt", name(file))
}

fn decrypt(file: &Path, identity: Option<&Path>) -> anyhow::Result<Vec<u8>> {
    let identity = identity
        .with_context(|| format!("{} is encrypted: name an auditor's key with --identity", name(file)))?;
    let mut age = Command::new("age");
    age.args(["--decrypt", "--identity"]).arg(identity).stdin(fs::File::open(file)?).stderr(Stdio::inherit());
    let output = age.output().context("cannot run `age`, which decrypts bodies: install it")?;
    ensure!(output.status.success(), "`age` could not decrypt {}", name(file));
    Ok(output.stdout)
}

fn why_absent(log: &LogFile, call: &Call) -> String {
    let is_kept = log.verification().header.as_ref().is_some_and(|header| header.opening.bodies.kept);
    if call.decision == Decision::Refuse || !call.write {
        "only the bodies of admitted writes are kept".into()
    } else if !is_kept {
        "this run kept no bodies".into()
    } else {
        format!(
            "it was a pack or an upload, held a secret, or has been erased from {}",
            name(&folder_of(log.path()))
        )
    }
}
