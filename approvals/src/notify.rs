//! The policy's `notify` command, which hears of each new request.

use std::process::Stdio;
use std::time::Duration;

use sandbox_common::text::visible;
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use sandbox_host::HostCommands;

/// Runs the command to its end. A failure is only a warning: the request is stored either way.
pub async fn tell(words: Vec<String>, commands: HostCommands, request: Value) {
    let result = tokio::time::timeout(PATIENCE, run(&words, &commands, &request)).await;
    if let Err(cause) = result.unwrap_or_else(|_| Err(format!("it did not end within {PATIENCE:?}").into())) {
        tracing::warn!("the notify command failed for request {}: {cause}", request["id"]);
    }
}

/// The agent's text travels in variables and on stdin, never in the command line.
async fn run(
    words: &[String],
    commands: &HostCommands,
    request: &Value,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let variable = |member: &str| {
        (
            format!("SANDBOX_APPROVAL_{}", member.to_uppercase()),
            visible(request[member].as_str().unwrap_or_default()).into_owned(),
        )
    };
    let mut child = tokio::process::Command::from(commands.command(words)?)
        .envs(["id", "agent", "operation", "repository", "title", "link"].map(variable))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A command that has no use for its input closes it.
        let _ = input.write_all(format!("{request}\n").as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(status.to_string().into()) }
}

const PATIENCE: Duration = Duration::from_secs(30);
