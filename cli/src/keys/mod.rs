//! `sandbox keys`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use sandbox_common::private;
use sandbox_receipts::{Keys, SIGNING_KEY_VARIABLE, Trust, TrustedKey};
use secrecy::ExposeSecret;

use crate::output::{self, Listing};
use crate::paths;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print this host's public keys, the current one first, for `receipts verify --key`
    Public {
        /// Leave out the keys that were rotated away
        #[arg(long)]
        current: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print a new signing key for SANDBOX_SIGNING_KEY, and its public key on stderr
    Generate {
        /// Write the signing key to this new file, which only you can read
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Replace this host's signing key. Its old logs still verify
    Rotate {
        /// If the old key leaked, when: runs that it signed from then on are untrusted [default: now]
        #[arg(long, value_name = "TIME", value_parser = crate::receipts::time)]
        until: Option<jiff::Timestamp>,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Public { current, listing } => {
            let state = paths::state()?;
            // Someone is about to rely on this key, so it must outlast a power cut.
            Keys::open(&state)?.sync()?;
            let (trust, mut out) = (Trust::host(&state)?, listing.destination.open()?);
            for entry in trust.entries().take(if current { 1 } else { usize::MAX }) {
                if listing.json {
                    let TrustedKey { key, until } = entry;
                    output::json_line(
                        &mut out,
                        &serde_json::json!({ "id": key.id(), "key": key, "until": until }),
                    )?;
                } else {
                    writeln!(out, "{entry}")?;
                }
            }
            out.flush()?;
        }
        Command::Generate { output } => {
            let (secret, public) = Keys::generate()?;
            let mut out: Box<dyn Write> = match output {
                Some(path) => {
                    let file = private::options().write(true).create_new(true).open(&path);
                    Box::new(file.with_context(|| format!("cannot create {}", path.display()))?)
                }
                None => Box::new(io::stdout()),
            };
            writeln!(out, "{}", secret.expose_secret())?;
            output::say(format_args!(
                "keep the key secret, as {SIGNING_KEY_VARIABLE}. Its public key is\n{public}"
            ));
        }
        Command::Rotate { until } => {
            writeln!(io::stdout(), "{}", Keys::rotate(&paths::state()?, until)?)?;
            output::say(
                "new logs are signed with this key; give auditors the output of `sandbox keys public`, which says when the old one ended",
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}
