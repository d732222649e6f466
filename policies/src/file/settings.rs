//! The parts of a policy that are not one agent's.

use std::time::Duration;

use http::HeaderName;

use super::console::Console;
use super::node::Node;
use super::problem::Problem;
use super::source::{SecretSource, command, require_source, secret_source, variable};
use crate::agent::hosts;
use crate::{HostList, Patterns};

/// What all agents of a file share. But for `trusted_keys` and `approvers`, it is fixed when a run starts.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// An Enterprise host.
    pub host: Option<String>,
    /// Where the token comes from. Unset, the usual places are tried.
    pub token: Option<TokenSource>,
    /// The command that is told of each new request for approval.
    pub notify: Vec<String>,
    /// Public keys of the hosts that may ask for approval.
    pub trusted_keys: Vec<String>,
    /// Public keys of the hosts that may also answer and administer.
    pub approvers: Vec<String>,
    /// Whether receipts hold only the digests of bodies.
    pub drops_bodies: bool,
    /// The keys to which bodies are encrypted.
    pub encrypt_to: Vec<String>,
    /// The model behind `auto`.
    pub model: Option<Model>,
    /// A shared store, in place of the embedded one.
    pub state: Option<SharedState>,
    pub console: Console,
}

/// Where the GitHub token comes from.
#[derive(Clone, Debug)]
pub enum TokenSource {
    /// It is used as it is.
    Plain(SecretSource),
    /// It is minted for a GitHub App.
    App(App),
}

/// A GitHub App.
#[derive(Clone, Debug)]
pub struct App {
    /// The App's id or client id.
    pub id: String,
    /// Its private key, in PEM.
    pub key: SecretSource,
    /// Unset, it is looked up from the agent's repositories.
    pub installation: Option<u64>,
}

/// An OpenAI-compatible endpoint that rates writes.
#[derive(Clone, Debug)]
pub struct Model {
    /// The address of its chat completions.
    pub url: http::Uri,
    pub name: String,
    pub key: Option<SecretSource>,
    pub max_risk: u8,
    pub min_intent: f64,
    pub timeout: Duration,
}

/// A Valkey server.
#[derive(Clone, Debug)]
pub struct SharedState {
    pub url: String,
    pub password: Option<SecretSource>,
}

/// A key that the agent may use but not see.
#[derive(Debug)]
pub struct Credential {
    pub name: String,
    pub hosts: HostList,
    /// The only paths that may be called on them, if there are any.
    pub paths: Patterns,
    /// The variable that holds its placeholder inside.
    pub env: String,
    /// Where the key is. Unless the file says otherwise, in the same variable outside.
    pub from: SecretSource,
    /// The addresses at which the agent signs in and refreshes. With any, the key is what they issue.
    pub sign_in: Vec<String>,
    pub header: HeaderName,
}

impl Settings {
    /// Every place that a secret is read from.
    pub(super) fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        let token = self.token.as_ref().map(|token| match token {
            TokenSource::Plain(source) | TokenSource::App(App { key: source, .. }) => source,
        });
        let model = self.model.as_ref().and_then(|model| model.key.as_ref());
        let console = self.console.oidc.as_ref().and_then(|oidc| oidc.client_secret.as_ref());
        [token, model, console, self.state.as_ref().and_then(|state| state.password.as_ref())]
            .into_iter()
            .flatten()
    }

    pub(super) fn read(root: &super::node::Fields<'_>) -> Result<Self, Problem> {
        let mut settings = Self { state: root.read("state", shared_state)?, ..Self::default() };
        settings.console = root.read("console", Console::read)?.unwrap_or_default();
        if let Some(github) = root.read("github", |node| node.fields(&["token", "host"]))? {
            settings.token = github.read("token", token)?;
            settings.host = github.read("host", |node| node.parsed(enterprise_host))?;
        }
        if let Some(approvals) =
            root.read("approvals", |node| node.fields(&["notify", "trusted_keys", "approvers", "model"]))?
        {
            settings.notify = approvals.read("notify", command)?.unwrap_or_default();
            settings.trusted_keys = approvals.read("trusted_keys", Node::texts)?.unwrap_or_default();
            settings.approvers = approvals.read("approvers", keys)?.unwrap_or_default();
            settings.model = approvals.read("model", model)?;
        }
        if let Some(receipts) = root.read("receipts", |node| node.fields(&["bodies", "encrypt_to"]))? {
            let drops = |word: &str| match word.trim().to_ascii_lowercase().as_str() {
                "keep" => Ok(false),
                "digest" => Ok(true),
                _ => Err("must be one of: keep, digest"),
            };
            settings.drops_bodies = receipts.read("bodies", |node| node.parsed(drops))?.unwrap_or_default();
            settings.encrypt_to = receipts.read("encrypt_to", keys)?.unwrap_or_default();
        }
        Ok(settings)
    }
}

impl Credential {
    pub(super) fn read(name: &str, node: Node<'_>) -> Result<Self, Problem> {
        let fields = node.fields(&["hosts", "paths", "env", "from", "header", "sign_in"])?;
        let mut hosts = HostList::default();
        for host in fields.require("hosts")?.items() {
            host.parsed(|typed| hosts.add(typed))?;
        }
        let header = fields.read("header", |node| node.parsed(|name| name.trim().parse::<HeaderName>()))?;
        let address = |typed: &str| {
            let url = url::Url::parse(typed.trim())
                .ok()
                .filter(|url| url.scheme() == "https" && url.query().is_none());
            let is_own = |url: &url::Url| {
                hosts.find(url.host_str().unwrap_or_default(), url.port().unwrap_or(443)).is_some()
            };
            url.filter(is_own)
                .map(String::from)
                .ok_or("expected an https address, with no query, on one of `hosts`")
        };
        let sign_in = fields.get("sign_in").map(Node::items).unwrap_or_default();
        let sign_in = sign_in.into_iter().map(|item| item.parsed(address)).collect::<Result<Vec<_>, _>>()?;
        let env = match fields.get("env").or(fields.get("from")) {
            None if !sign_in.is_empty() => "SANDBOX_SIGN_IN".into(),
            Some(key) if !sign_in.is_empty() => {
                return Err(key
                    .origin()
                    .problem("with `sign_in` the key comes from the provider: leave this out"));
            }
            _ => fields.require("env")?.parsed(variable)?,
        };
        let from = fields.read("from", secret_source)?.unwrap_or_else(|| SecretSource::Env(env.clone()));
        let mut paths = Patterns::default();
        for item in fields.get("paths").map(Node::items).unwrap_or_default() {
            let path = |typed: &str| Some(typed.trim().to_owned()).filter(|path| path.starts_with('/'));
            paths.add(item.parsed(|typed| path(typed).ok_or("a path starts with `/`, and names no host"))?);
        }
        if let Some(empty) = fields.get("paths").filter(|_| !paths.is_bounded()) {
            return Err(empty.origin().problem("`paths` is empty: name a path, or leave the key out"));
        }
        // A sign-in that passed as an ordinary call would hand the agent its tokens.
        let is_call = |address: &String| {
            !paths.is_bounded() || url::Url::parse(address).is_ok_and(|url| paths.contains(url.path()))
        };
        if sign_in.iter().any(is_call) {
            let problem =
                "with `sign_in`, `paths` must list the API's paths, and none that matches a sign-in";
            return Err(fields.require("sign_in")?.origin().problem(problem));
        }
        let header = header.unwrap_or(http::header::AUTHORIZATION);
        Ok(Self { name: name.to_owned(), hosts, paths, env, from, header, sign_in })
    }

    /// Whether `path` is among its `paths`, in a spelling that no server could take for another.
    pub fn admits_path(&self, path: &str) -> bool {
        let is_plain = !path.contains(['%', '\\', ';']) && !path.contains("/.") && !path.contains("//");
        !self.paths.is_bounded() || is_plain && self.paths.contains(path)
    }
}

fn enterprise_host(typed: &str) -> Result<String, String> {
    match hosts::parse(typed.trim().trim_end_matches('/').trim_end_matches("/api/v3"))? {
        (name, None | Some(443)) if !name.contains('*') => {
            let is_api = name == "api.github.com" || name.ends_with(".ghe.com");
            Ok(name.strip_prefix("api.").filter(|_| is_api).unwrap_or(&name).to_owned())
        }
        _ => Err("GitHub's host is one name, on port 443".into()),
    }
}

fn token(node: Node<'_>) -> Result<TokenSource, Problem> {
    require_source(node)?;
    let fields = node.fields(&["env", "file", "command", "app"])?;
    let Some(app) = fields.get("app").filter(|_| node.entries().is_ok_and(|all| all.len() == 1)) else {
        return secret_source(node).map(TokenSource::Plain);
    };
    let app = app.fields(&["id", "key", "installation"])?;
    let id = app.require("id")?;
    Ok(TokenSource::App(App {
        id: id
            .text()
            .map(str::to_owned)
            .or_else(|_| id.number::<u64>(1..=u64::MAX).map(|id| id.to_string()))?,
        key: secret_source(app.require("key")?)?,
        installation: app.read("installation", |node| node.number(1..=u64::MAX))?,
    }))
}

/// A list whose absence means no limit, so that an empty one would do the opposite of what it says.
fn keys(node: Node<'_>) -> Result<Vec<String>, Problem> {
    let keys = node.texts()?;
    if keys.is_empty() {
        Err(node.origin().problem("the list is empty: name a key, or leave it out"))
    } else {
        Ok(keys)
    }
}

fn model(node: Node<'_>) -> Result<Model, Problem> {
    let fields = node.fields(&["url", "name", "key", "max_risk", "min_intent", "timeout"])?;
    let key = fields.read("key", secret_source)?;
    let url = fields.require("url")?.parsed(|typed| {
        let base = typed.trim().trim_end_matches('/').trim_end_matches("/chat/completions");
        let url =
            format!("{base}/chat/completions").parse::<http::Uri>().ok().filter(|url| url.host().is_some());
        match url.as_ref().map(|url| (url.scheme_str(), url.host())) {
            Some((Some("https"), _) | (Some("http"), Some("localhost" | "127.0.0.1" | "[::1]"))) => {}
            Some((Some("http"), _)) if key.is_none() => {}
            Some((Some("http"), _)) => return Err("a key travels only over https"),
            _ => return Err("expected an address such as http://localhost:8080/v1"),
        }
        url.ok_or("not an address")
    })?;
    Ok(Model {
        url,
        name: fields.require("name")?.text()?.to_owned(),
        key,
        max_risk: fields.read("max_risk", |node| node.number(0..=2))?.unwrap_or(1),
        min_intent: fields.read("min_intent", Node::fraction)?.unwrap_or(0.6),
        timeout: fields.read("timeout", Node::duration)?.unwrap_or(Duration::from_secs(10)),
    })
}

fn shared_state(node: Node<'_>) -> Result<SharedState, Problem> {
    let fields = node.fields(&["url", "password"])?;
    let url = fields.require("url")?;
    if !url::Url::parse(url.text()?)
        .is_ok_and(|url| ["redis", "rediss", "valkey", "valkeys"].contains(&url.scheme()))
    {
        let message = "expected an address such as redis://HOST:6379, or rediss:// for TLS";
        return Err(super::Origin::named(url.origin()).problem(message));
    }
    Ok(SharedState { url: url.text()?.to_owned(), password: fields.read("password", secret_source)? })
}
