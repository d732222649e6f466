//! Reads a secret from a variable, a file or a command.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use sandbox_policies::SecretSource;
use secrecy::{ExposeSecret, SecretString};

use super::host_command;

/// The secret, without the white space around it. It blocks while a command runs.
pub fn read_secret(source: &SecretSource) -> Result<SecretString, String> {
    let text = match source {
        SecretSource::Env(name) => env::var(name).map_err(|error| match error {
            env::VarError::NotPresent => "it is not set".to_owned(),
            // The error's own text would show the value.
            env::VarError::NotUnicode(_) => NOT_TEXT.to_owned(),
        }),
        SecretSource::File(path) => {
            File::open(secret_path(path)).map_err(|it| it.to_string()).and_then(read_text)
        }
        SecretSource::Command(words) => output(words),
    };
    let text = SecretString::from(text.map_err(|why| format!("cannot read {}: {why}", describe(source)))?);
    match text.expose_secret().trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{} is empty", describe(source))),
        secret => Ok(secret.into()),
    }
}

/// Where `file = "PATH"` leads.
pub fn secret_path(typed: &str) -> PathBuf {
    let path = expand_home(typed);
    std::path::absolute(&path).unwrap_or(path)
}

pub(super) fn expand_home(typed: &str) -> PathBuf {
    typed.strip_prefix("~/").zip(env::home_dir()).map_or_else(|| typed.into(), |(rest, home)| home.join(rest))
}

/// A secret that can be a GitHub token.
pub(super) fn read_token(source: &SecretSource) -> Result<SecretString, String> {
    let token = read_secret(source).map_err(|why| format!("no GitHub token: {why}"))?;
    if token.expose_secret().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
        return Ok(token);
    }
    let source = describe(source);
    Err(format!("no GitHub token: {source} must hold the token alone, with no name, quotes or second line"))
}

/// The token from the usual places.
pub(super) fn find_token(host: Option<&str>) -> Result<SecretString, String> {
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    if let Some(name) = ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().find(is_set) {
        return read_token(&SecretSource::Env(name.to_owned()));
    }
    let words = ["gh", "auth", "token", "--hostname", host.unwrap_or("github.com")];
    read_token(&SecretSource::Command(words.map(str::to_owned).into())).map_err(|why| {
        format!("{why}. Outside the sandbox, set GITHUB_TOKEN, run `gh auth login`, or give `token` under [github]")
    })
}

/// A command's arguments may be secret, and these words can reach the agent.
fn describe(source: &SecretSource) -> String {
    match source {
        SecretSource::Env(name) => format!("the variable {name}"),
        SecretSource::File(path) => format!("the file {path}"),
        SecretSource::Command(words) => {
            format!("the output of `{}`", words.first().map_or("", String::as_str))
        }
    }
}

fn output(words: &[String]) -> Result<String, String> {
    // Stdin is the agent's. Stderr is left to the operator, who needs to see why a command failed.
    let child = host_command(words)?.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| format!("it did not start: {error}"))?;
    let stdout = child.stdout.take().ok_or("it has no output")?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(read_text(stdout)));
    let late = |_| Err(format!("it took more than {} seconds", COMMAND_TIME.as_secs()));
    let text = receiver.recv_timeout(COMMAND_TIME).unwrap_or_else(late);
    if text.is_err() {
        let _ = child.kill();
    }
    let (status, text) = (child.wait().map_err(|error| error.to_string())?, text?);
    if status.success() { Ok(text) } else { Err(format!("it failed ({status})")) }
}

fn read_text(input: impl Read) -> Result<String, String> {
    match io::read_to_string(input.take(LARGEST_SECRET + 1)) {
        Ok(text) if text.len() as u64 > LARGEST_SECRET => Err("it is larger than 64 KiB".into()),
        Ok(text) if !text.contains('\0') => Ok(text),
        Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error.to_string()),
        _ => Err(NOT_TEXT.into()),
    }
}

const NOT_TEXT: &str = "it is not UTF-8 text";
const LARGEST_SECRET: u64 = 64 << 10;
/// Long enough to unlock a password manager.
const COMMAND_TIME: Duration = Duration::from_secs(60);
