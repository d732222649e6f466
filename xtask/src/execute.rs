//! Runs other programs.

use std::process::Command;

use anyhow::{Context, ensure};

/// Runs a command to its end, and fails if it does.
pub fn execute(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start `{program}`"))?;
    ensure!(status.success(), "`{program}` failed ({status})");
    Ok(())
}
