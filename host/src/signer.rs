//! Signs commits, and nothing else, with the key and the program that the user's git would use.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::NamedTempFile;

use crate::command::{CommandError, HostCommands, secret_path};

/// Where git inside sends a commit. No real host can have this name.
pub const SIGNING_HOST: &str = "sign.sandbox.invalid";

/// The user's way of signing.
pub struct Signer {
    commands: HostCommands,
    /// It reads a commit, and prints its signature.
    words: Vec<String>,
    email: String,
    key_file: Option<PathBuf>,
    /// ssh-keygen takes a key that the settings spell out only from a file.
    _public_key: Option<NamedTempFile>,
}

/// Why nothing is signed.
#[derive(Debug, thiserror::Error)]
pub enum SignError {
    #[error("git has no {0}: set it with `git config --global {0}`")]
    Unset(&'static str),
    #[error("only commits are signed")]
    NotACommit,
    #[error("only commits whose committer is <{0}> are signed")]
    OtherCommitter(String),
    #[error("{0} did not sign: {1}")]
    Failed(String, String),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Signer {
    /// Reads git's settings as they apply in `folder`. Call it before the agent starts.
    pub fn of_user(folder: &Path, commands: HostCommands) -> Result<Self, SignError> {
        let mut git = commands.command(&["git".into()])?;
        git.arg("-C").arg(folder).args(["config", "-z", "--get-regexp", r"^(user|gpg)\."]);
        let listing = String::from_utf8_lossy(&git.stderr(Stdio::null()).output()?.stdout).into_owned();
        let settings: HashMap<_, _> =
            listing.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let setting = |name: &str| settings.get(name).copied();

        let email = setting("user.email").ok_or(SignError::Unset("user.email"))?;
        let format = setting("gpg.format").unwrap_or("openpgp");
        let program = setting(&format!("gpg.{format}.program"));
        let (mut key_file, mut public_key) = (None, None);
        let words = if format == "ssh" {
            let key = setting("user.signingkey").ok_or(SignError::Unset("user.signingkey"))?;
            let file = match key.strip_prefix("key::").or(key.starts_with("ssh-").then_some(key)) {
                Some(literal) => {
                    let file = public_key.insert(NamedTempFile::new()?);
                    file.write_all(literal.as_bytes())?;
                    file.path()
                }
                None => key_file.insert(secret_path(key)),
            };
            let words =
                [program.unwrap_or("ssh-keygen"), "-Y", "sign", "-n", "git", "-f", &file.to_string_lossy()];
            words.map(str::to_owned).to_vec()
        } else {
            let usual = if format == "x509" { "gpgsm" } else { setting("gpg.program").unwrap_or("gpg") };
            [program.unwrap_or(usual), "-bsau", setting("user.signingkey").unwrap_or(email)]
                .map(str::to_owned)
                .to_vec()
        };
        commands.command(&words)?;
        Ok(Self { commands, words, email: email.to_owned(), key_file, _public_key: public_key })
    }

    /// The file of an SSH key, which the agent must not see.
    pub fn key_file(&self) -> Option<&Path> {
        self.key_file.as_deref()
    }

    /// The signature of a commit object. It blocks while the program runs.
    pub fn sign(&self, commit: &[u8]) -> Result<Vec<u8>, SignError> {
        let committer = committer(commit).ok_or(SignError::NotACommit)?;
        if !committer.eq_ignore_ascii_case(&self.email) {
            return Err(SignError::OtherCommitter(self.email.clone()));
        }
        let mut input = tempfile::tempfile()?;
        input.write_all(commit)?;
        io::Seek::rewind(&mut input)?;
        let output = self.commands.command(&self.words)?.stdin(input).output()?;
        if !output.status.success() || output.stdout.is_empty() {
            let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            return Err(SignError::Failed(self.words[0].clone(), complaint));
        }
        Ok(output.stdout)
    }
}

/// The committer's address, if `object` begins as git begins a commit.
fn committer(object: &[u8]) -> Option<String> {
    let is_id = |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let text = String::from_utf8_lossy(object);
    let mut lines = text.split_once("\n\n")?.0.split('\n');
    lines.next()?.strip_prefix("tree ").filter(|id| is_id(id))?;
    let mut lines = lines.skip_while(|line| line.strip_prefix("parent ").is_some_and(is_id));
    lines.next()?.strip_prefix("author ")?;
    let (_, rest) = lines.next()?.strip_prefix("committer ")?.split_once('<')?;
    let (email, date) = rest.split_once('>')?;
    let is_usual = |line: &str| ["encoding ", "mergetag ", " "].iter().any(|start| line.starts_with(start));
    (!date.contains(['<', '>']) && lines.all(is_usual)).then(|| email.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_commit_has_a_committer() {
        let (id, person) = ("a".repeat(40), "A <a@example.com> 1 +0000");
        let head = format!("tree {id}\nparent {id}\nauthor {person}\ncommitter {person}\n");
        assert_eq!(committer(format!("{head}\nFix").as_bytes()).as_deref(), Some("a@example.com"));
        for other in [
            format!("object {id}\ntype commit\ntag v1\ntagger {person}\n\nRelease"),
            format!("{head}committer B <b@example.com> 1 +0000\n\nFix"),
            format!("certificate version 0.1\n{head}\n"),
            "A letter\n\n".into(),
        ] {
            assert_eq!(committer(other.as_bytes()), None, "{other}");
        }
    }
}
