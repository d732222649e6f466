//! The `[console]` table.

use url::Url;

use super::node::Node;
use super::problem::Problem;
use super::source::{SecretSource, secret_source};

/// Where the console is, and who may use it.
#[derive(Clone, Debug, Default)]
pub struct Console {
    /// The origin that browsers use, such as `https://approve.example.com`.
    pub url: Option<Url>,
    /// With none, the console lets in whoever holds the link that it prints.
    pub oidc: Option<Oidc>,
    pub approvers: Vec<Approver>,
    /// Whether an approver may approve the requests of a run of their own.
    pub approve_own_runs: bool,
}

/// An OpenID Connect provider, and the console's registration there.
#[derive(Clone, Debug)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretSource>,
}

/// A person who may sign in.
#[derive(Clone, Debug, Default)]
pub struct Approver {
    pub email: String,
    /// The provider's id for them. If it is given, it is what identifies them.
    pub subject: Option<String>,
    /// Further user names, GitHub logins and agents that are theirs.
    pub names: Vec<String>,
}

impl Console {
    /// The port of a console whose policy gives no address.
    pub const PORT: u16 = 8378;

    /// The page of one request.
    pub fn link(&self, request: &str) -> String {
        let url =
            self.url.as_ref().map_or_else(|| format!("http://127.0.0.1:{}/", Self::PORT), Url::to_string);
        format!("{url}#waiting/{request}")
    }

    /// The host and port of `url`.
    pub fn address(&self) -> Option<(String, u16)> {
        let url = self.url.as_ref()?;
        Some((url.host_str()?.to_owned(), url.port_or_known_default()?))
    }

    pub(super) fn read(node: Node<'_>) -> Result<Self, Problem> {
        let fields = node.fields(&["url", "oidc", "approvers", "approve_own_runs"])?;
        let approvers = fields.read("approvers", |list| list.items().into_iter().map(approver).collect())?;
        if fields.get("oidc").is_some() {
            fields.require("url")?;
            fields.require("approvers")?;
        } else if let Some(node) = fields.get("approvers").or(fields.get("approve_own_runs")) {
            return Err(node.origin().problem("approvers sign in with OpenID Connect: add [console.oidc]"));
        }
        Ok(Self {
            url: fields.read("url", |node| node.parsed(origin))?,
            oidc: fields.read("oidc", oidc)?,
            approvers: approvers.unwrap_or_default(),
            approve_own_runs: fields.read("approve_own_runs", Node::boolean)?.unwrap_or(false),
        })
    }
}

impl Approver {
    /// Whether `name` is their address, the part of it before the `@`, or one of their `names`.
    pub fn is_called(&self, name: &str) -> bool {
        let mut own =
            self.names.iter().chain([&self.email]).map(String::as_str).chain(self.email.split('@').next());
        own.any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// Whether secrets may be sent to this address: it has TLS, or is on this machine.
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https"
        || (url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")))
}

fn confidential(typed: &str) -> Result<Url, &'static str> {
    Url::parse(typed)
        .ok()
        .filter(is_confidential)
        .ok_or("expected an address that starts with https://, or http://localhost")
}

fn origin(typed: &str) -> Result<Url, &'static str> {
    let is_origin = |url: &Url| url.as_str() == url.origin().ascii_serialization() + "/";
    Some(confidential(typed)?)
        .filter(is_origin)
        .ok_or("the console needs a host of its own, with no path after it")
}

fn oidc(node: Node<'_>) -> Result<Oidc, Problem> {
    let fields = node.fields(&["issuer", "client_id", "client_secret"])?;
    // Kept as it is typed: it must equal the provider's own spelling, down to a last slash.
    let issuer = |typed: &str| confidential(typed).map(|_| typed.trim().to_owned());
    Ok(Oidc {
        issuer: fields.require("issuer")?.parsed(issuer)?,
        client_id: fields.require("client_id")?.text()?.trim().to_owned(),
        client_secret: fields.read("client_secret", secret_source)?,
    })
}

fn approver(node: Node<'_>) -> Result<Approver, Problem> {
    let email = |typed: &str| match typed.trim().split_once('@') {
        Some((user, domain))
            if !user.is_empty()
                && !domain.is_empty()
                && !typed.trim().contains(['*', ' ', ',', ';', ':', '<', '>']) =>
        {
            Ok(typed.trim().to_ascii_lowercase())
        }
        _ => Err("expected one person's email address"),
    };
    if !node.is_table() {
        return Ok(Approver { email: node.parsed(email)?, ..Approver::default() });
    }
    let fields = node.fields(&["email", "subject", "names"])?;
    // A name that matched nobody would let its owner approve for their own runs.
    let name = |typed: &str| match typed.trim().trim_start_matches('@') {
        name if name.is_empty() || name.contains([',', ';']) => Err("expected one name, such as \"ada\""),
        name => Ok(name.to_owned()),
    };
    let names = fields.read("names", |list| list.items().into_iter().map(|it| it.parsed(name)).collect())?;
    Ok(Approver {
        email: fields.require("email")?.parsed(email)?,
        subject: fields.read("subject", Node::text)?.map(|subject| subject.trim().to_owned()),
        names: names.unwrap_or_default(),
    })
}
