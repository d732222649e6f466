//! The policy's `notify` command, which hears of each new request.

use std::process::Stdio;
use std::time::Duration;

use sandbox_common::text::visible;
use sandbox_state::approvals::ApprovalRequest;
use tokio::io::AsyncWriteExt;

use crate::listing::listed;
use sandbox_host::HostCommands;

/// Runs the command to its end. A failure is only a warning: the request is stored either way.
pub async fn tell(words: Vec<String>, commands: HostCommands, request: ApprovalRequest, is_held: bool) {
    let result = tokio::time::timeout(PATIENCE, run(&words, &commands, &request, is_held)).await;
    if let Err(cause) = result.unwrap_or_else(|_| Err(format!("it did not end within {PATIENCE:?}").into())) {
        tracing::warn!("the notify command failed for request {}: {cause}", request.id);
    }
}

/// The agent's text travels in variables and on stdin, never in the command line.
async fn run(
    words: &[String],
    commands: &HostCommands,
    request: &ApprovalRequest,
    is_held: bool,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let question = &request.question;
    let mut child = tokio::process::Command::from(commands.command(words)?)
        .env("SANDBOX_APPROVAL_ID", &request.id)
        .env("SANDBOX_APPROVAL_AGENT", &question.agent)
        .env("SANDBOX_APPROVAL_OPERATION", &question.operation)
        .env("SANDBOX_APPROVAL_REPOSITORY", question.repository.as_deref().unwrap_or_default())
        .env("SANDBOX_APPROVAL_TITLE", &*visible(&question.title))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A command that has no use for its input closes it.
        let _ = input.write_all(format!("{}\n", listed(request, is_held)).as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(status.to_string().into()) }
}

const PATIENCE: Duration = Duration::from_secs(30);
