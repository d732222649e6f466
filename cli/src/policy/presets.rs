//! `sandbox policy presets`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::anyhow;
use sandbox_policies::{Additions, Operation, Policy, Preset};
use sandbox_proxy::Permissions;
use serde_json::json;

use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    /// Show the routes and token permissions of these [default: a summary of each]
    #[arg(value_name = "PRESET")]
    names: Vec<String>,
    #[command(flatten)]
    listing: Listing,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let named: Result<Vec<_>, _> = args.names.iter().map(|name| Preset::find(name)).collect();
    let named = named.map_err(|problem| anyhow!(problem))?;
    let mut out = args.listing.destination.open()?;
    for preset in if named.is_empty() { Preset::ALL } else { &named } {
        let (name, description, operations) = (preset.name, preset.description(), admitted_by(*preset)?);
        let permissions = Permissions::needed(operations.iter().copied());
        let names = |writes| operations.iter().filter(move |it| it.is_write() == writes).map(|it| it.name());
        let [reads, writes] = [false, true].map(|writes| names(writes).collect::<Vec<_>>());
        if args.listing.json {
            let preset = json!({
                "name": name, "description": description, "reads": reads, "writes": writes, "permissions": permissions,
            });
            output::json_line(&mut out, &preset)?;
            continue;
        }
        writeln!(out, "{name}: {description}")?;
        if named.is_empty() {
            let options = textwrap::Options::new(100).initial_indent("  ").subsequent_indent("          ");
            let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
            for (label, names) in [("reads: ", &reads), ("writes:", &writes)] {
                let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
                writeln!(out, "{}", textwrap::fill(&format!("{label} {names}"), &options))?;
            }
        } else {
            writeln!(out, "Token permissions: {permissions}\n")?;
            output::table(
                &mut out,
                ["OPERATION", "KIND", "ROUTE"],
                &operations.into_iter().map(row).collect::<Vec<_>>(),
            )?;
        }
        writeln!(out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Asks a real policy, since a preset may hold globs.
fn admitted_by(preset: Preset) -> anyhow::Result<Vec<Operation>> {
    let lists = vec![("repo", "repos", "*/*".into()), ("preset", "presets", preset.name.into())];
    let policy = Policy::of_flags(preset.name, &Additions { lists, ..Additions::default() })?;
    Ok(policy.agents.values().flat_map(|agent| agent.rules.operations()).collect())
}

fn row(operation: Operation) -> [String; 3] {
    let route = operation.method().zip(operation.path()).map(|(method, path)| format!("{method} {path}"));
    let kind = if operation.is_write() { "write" } else { "read" };
    [operation.to_string(), kind.into(), route.unwrap_or_default().replace(['#', '+'], "")]
}
