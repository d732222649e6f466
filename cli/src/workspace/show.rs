//! A run's changes on a terminal. The agent chose every name and line, so each is made visible.

use std::io::{self, Write};
use std::time::Duration;

use sandbox_common::text::{grouped, visible};
use sandbox_workspace::{Report, Workspace};
use serde_json::json;

use crate::output::json_line;

pub fn json(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut lines = report
        .files
        .iter()
        .map(|it| json!({ "path": it.path.to_string_lossy(), "change": it.change(), "held": it.held }));
    lines.try_for_each(|line| json_line(out, &line))
}

/// A line for each file and ref, but no more than `most` of either.
pub fn list(report: &Report, most: usize, out: &mut impl Write) -> io::Result<()> {
    let file = |it: &sandbox_workspace::ChangedFile| {
        format!("{:8} {}{}", it.change(), it.path.display(), if it.held { "  (held)" } else { "" })
    };
    for lines in [
        Vec::from_iter(report.files.iter().map(file)),
        report.refs.iter().map(|it| format!("{:8} {it}", "ref")).collect(),
    ] {
        lines.iter().take(most).try_for_each(|line| writeln!(out, "{}", visible(line)))?;
        if lines.len() > most {
            writeln!(out, "and {} more", grouped((lines.len() - most) as u64))?;
        }
    }
    Ok(())
}

pub fn diffs(workspace: &Workspace, report: &Report, out: &mut impl Write) -> io::Result<()> {
    for file in &report.files {
        let name = visible(&file.path.to_string_lossy()).into_owned();
        writeln!(out, "\n--- a/{name}\n+++ b/{name}{}", if file.held { "\t(held)" } else { "" })?;
        if let Some([before, after]) = file.modes() {
            writeln!(out, "(its mode went from {before:o} to {after:o})")?;
        }
        let [Some(before), Some(after)] = workspace.contents(file, LARGEST) else {
            writeln!(out, "(not shown: it is larger than 1 MiB, was not kept, or has changed since)")?;
            continue;
        };
        // A zero byte must not keep what is about to be accepted from being read.
        if !file.held && (before.contains(&0) || after.contains(&0)) {
            writeln!(out, "(not shown: it is binary)")?;
            continue;
        }
        let [before, after] = [&before, &after].map(|contents| String::from_utf8_lossy(contents));
        let diff =
            similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*before, &*after);
        for line in diff.unified_diff().to_string().lines() {
            writeln!(out, "{}", Vec::from_iter(line.split('\t').map(visible)).join("\t"))?;
        }
    }
    Ok(())
}

const LARGEST: u64 = 1 << 20;
