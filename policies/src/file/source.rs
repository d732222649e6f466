//! Where a secret or a command comes from.

use super::node::Node;
use super::problem::{Origin, Problem};

/// Where a secret comes from. A policy never holds one itself.
#[derive(Clone, Debug)]
pub enum SecretSource {
    Env(String),
    File(String),
    /// A program and its arguments.
    Command(Vec<String>),
}

/// The name of an environment variable.
pub(super) fn variable(typed: &str) -> Result<String, &'static str> {
    let name = typed.trim().trim_start_matches('$');
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err("give only the name of a variable; its value is taken from the environment");
    }
    Ok(name.to_owned())
}

pub(super) fn secret_source(node: Node<'_>) -> Result<SecretSource, Problem> {
    require_source(node)?;
    node.fields(&["env", "file", "command"])?;
    match node.entries()?[..] {
        [(ref key, value)] if key.name == "env" => value.parsed(variable).map(SecretSource::Env),
        [(ref key, value)] if key.name == "file" => Ok(SecretSource::File(value.text()?.to_owned())),
        [(_, value)] => command(value).map(SecretSource::Command),
        _ => Err(node.origin().problem("give exactly one of `env`, `file` and `command`")),
    }
}

/// What stands here may be the secret itself, so the error names the line without showing it.
pub(super) fn require_source(node: Node<'_>) -> Result<(), Problem> {
    let message =
        "a policy holds no secret, only where to find it: write { env = \"NAME\" } or { file = \"PATH\" }";
    if node.is_table() { Ok(()) } else { Err(Origin::named(node.origin()).problem(message)) }
}

/// A list is a program and its arguments; text is run by the shell.
pub(super) fn command(node: Node<'_>) -> Result<Vec<String>, Problem> {
    let words = match node.text() {
        Ok(script) => vec!["/bin/sh".into(), "-c".into(), script.to_owned()],
        Err(_) => node.texts()?,
    };
    if words.is_empty() { Err(node.origin().problem("the command is empty")) } else { Ok(words) }
}
