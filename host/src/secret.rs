//! Reads a secret from a variable, a file or a command.

use std::fs::File;
use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use sandbox_policies::SecretSource;
use secrecy::{ExposeSecret, SecretString};

use crate::command::{CommandError, HostCommands, secret_path};

/// Why a secret cannot be had. Its text holds no secret.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, Cause),
    #[error("{0} is empty")]
    Empty(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("it is not set")]
    Unset,
    #[error("it is not UTF-8 text")]
    NotText,
    #[error("it is larger than {} KiB", LARGEST_SECRET >> 10)]
    TooLarge,
    #[error("it did not start: {0}")]
    NotStarted(io::Error),
    #[error("it took more than {} seconds", COMMAND_TIME.as_secs())]
    Late,
    #[error("it failed ({0})")]
    Failed(ExitStatus),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The secret, without the white space around it. It blocks while a command runs.
pub fn read_secret(source: &SecretSource, commands: &HostCommands) -> Result<SecretString, SecretError> {
    let read = || match source {
        SecretSource::Env(name) => env::var(name).map_err(|error| match error {
            env::VarError::NotPresent => Cause::Unset,
            // The error's own text would show the value.
            env::VarError::NotUnicode(_) => Cause::NotText,
        }),
        SecretSource::File(path) => read_text(File::open(secret_path(path))?),
        SecretSource::Command(words) => output(commands.command(words)?),
    };
    let text =
        SecretString::from(read().map_err(|why| SecretError::Unreadable(describe_source(source), why))?);
    match text.expose_secret().trim_start_matches('\u{feff}').trim() {
        "" => Err(SecretError::Empty(describe_source(source))),
        secret => Ok(secret.into()),
    }
}

/// A source in words that may reach the agent, so without a command's arguments, which may be secret.
pub fn describe_source(source: &SecretSource) -> String {
    match source {
        SecretSource::Env(name) => format!("the variable {name}"),
        SecretSource::File(path) => format!("the file {path}"),
        SecretSource::Command(words) => {
            format!("the output of `{}`", words.first().map_or("", String::as_str))
        }
    }
}

fn output(mut command: Command) -> Result<String, Cause> {
    let (reader, writer) = io::pipe()?;
    // Stdin is the agent's. Stderr is left to the operator, who needs to see why a command failed.
    let mut child = command.stdin(Stdio::null()).stdout(writer).spawn().map_err(Cause::NotStarted)?;
    // It holds our copy of the pipe's writing end.
    drop(command);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(read_text(reader)));
    let text = receiver.recv_timeout(COMMAND_TIME).unwrap_or(Err(Cause::Late));
    if text.is_err() {
        let _ = child.kill();
    }
    let (status, text) = (child.wait()?, text?);
    if status.success() { Ok(text) } else { Err(Cause::Failed(status)) }
}

fn read_text(input: impl Read) -> Result<String, Cause> {
    match io::read_to_string(input.take(LARGEST_SECRET + 1)) {
        Ok(text) if text.len() as u64 > LARGEST_SECRET => Err(Cause::TooLarge),
        Ok(text) if !text.contains('\0') => Ok(text),
        Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error.into()),
        _ => Err(Cause::NotText),
    }
}

const LARGEST_SECRET: u64 = 64 << 10;
/// Long enough to unlock a password manager.
const COMMAND_TIME: Duration = Duration::from_secs(60);
