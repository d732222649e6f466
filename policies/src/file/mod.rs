//! The policy file.

mod agents;
mod ceiling;
mod console;
pub(crate) mod edit;
mod node;
mod problem;
mod settings;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub use agents::Additions;
pub use console::{Approver, Console, Oidc, is_confidential};
pub use node::duration;
use node::{Fields, Node};
use problem::Source;
pub use problem::{Origin, Problem, nearest};
pub use settings::{App, Credential, Model, Settings, SharedState, TokenSource};
use sha2::{Digest, Sha256};
pub use source::SecretSource;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::Agent;

/// A whole policy.
#[derive(Debug, Default)]
pub struct Policy {
    /// What its agents share.
    pub settings: Settings,
    /// Its agents, by name.
    pub agents: BTreeMap<String, Arc<Agent>>,
    /// Every credential in it, whichever agents may use it.
    pub credentials: Vec<Arc<Credential>>,
    /// The SHA-256 of the file, in hexadecimal.
    pub digest: String,
}

impl Policy {
    /// Reads a file, and adds the flags to each of its agents.
    pub fn read(path: &Path, additions: &Additions) -> Result<Self, Problem> {
        Self::parse(&path.display().to_string(), read_text(path, "policy")?, additions)
    }

    /// Reads the text of the file called `name`.
    pub fn parse(name: &str, text: String, additions: &Additions) -> Result<Self, Problem> {
        let tables =
            ["version", "github", "agents", "credentials", "approvals", "receipts", "state", "console"];
        with_root(name, text, &tables, |root, digest| Self::of_root(root, digest, additions))
    }

    fn of_root(root: &Fields<'_>, digest: String, additions: &Additions) -> Result<Self, Problem> {
        let entries = |key| root.read(key, Node::entries).map(Option::unwrap_or_default);
        let mut policy = Self { settings: Settings::read(root)?, digest, ..Self::default() };
        for (key, node) in entries("credentials")? {
            policy.credentials.push(Arc::new(Credential::read(key.name, node)?));
        }
        let shared = policy.credentials.clone();
        for (key, node) in entries("agents")? {
            if !node.is_table() {
                return Err(key.origin.problem("settings belong to an agent: put them under [agents.NAME]"));
            }
            if key.name != agent_name(key.name) {
                return Err(key
                    .origin
                    .problem("an agent's name is up to 64 letters, digits, `-`, `_` and `.`"));
            }
            let agent = agents::build(key.name, Some(node), &shared, additions)?;
            let agent = Agent { console: policy.settings.console.address(), ..agent };
            let own = agent.credentials.iter().filter(|own| !shared.iter().any(|it| Arc::ptr_eq(it, own)));
            policy.credentials.extend(own.cloned());
            policy.agents.insert(agent.name.clone(), Arc::new(agent));
        }
        Ok(policy)
    }

    /// Every place that a secret is read from.
    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        self.settings.secret_sources().chain(self.credentials.iter().map(|credential| &credential.from))
    }

    /// The policy that flags alone make.
    pub fn of_flags(name: &str, additions: &Additions) -> Result<Self, Problem> {
        let agent = Arc::new(agents::build(name, None, &[], additions)?);
        Ok(Self { agents: [(name.to_owned(), agent)].into(), ..Self::default() })
    }
}

/// The text of a file, which messages call `what`.
fn read_text(path: &Path, what: &str) -> Result<String, Problem> {
    let problem = |message: String| Origin::named(path.display()).problem(message);
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| problem(format!("cannot read the {what}: {error}")))? as u64 > LARGEST_FILE {
        return Err(problem(format!("the {what} is larger than 16 MiB")));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| problem(format!("the {what} is not UTF-8 text: save it as UTF-8")))
}

/// Gives `read` the top of a TOML file of version 1, and the file's digest.
fn with_root<T>(
    name: &str,
    text: String,
    known: &[&str],
    read: impl FnOnce(&Fields<'_>, String) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let source = &Arc::new(Source { name: name.to_owned(), text });
    let table = DeTable::parse(&source.text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let hint = pasted_character(&source.text, span.start);
        Origin::file(source, span).problem(format!("not valid TOML: {}{hint}", error.message()))
    })?;
    let value = &Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    let root = Node { source, value }.fields(known)?;
    if let Some(version) = root.get("version").filter(|node| node.number::<u8>(1..=1).is_err()) {
        return Err(version
            .origin()
            .problem("this sandbox reads policies of version 1; a newer one may read this"));
    }
    read(&root, hex::encode(Sha256::digest(&source.text)))
}

/// The nearest thing to `text` that can be an agent's name, and so a folder's.
pub fn agent_name(text: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    let name: String = text.trim_start_matches('.').chars().map(plain).take(64).collect();
    if name.is_empty() { "agent".into() } else { name }
}

/// Text from a web page or a word processor can look right and not be.
fn pasted_character(text: &str, offset: usize) -> String {
    let start = text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
    let mut line = text[start..].chars().take_while(|character| *character != '\n');
    let found = line.find(|it| !it.is_ascii() && it.is_whitespace() || "“”‘’\u{200b}".contains(*it));
    found
        .map(|it| format!("; the line has U+{:04X}: retype its spaces and quotes", u32::from(it)))
        .unwrap_or_default()
}

const LARGEST_FILE: u64 = 16 << 20;
