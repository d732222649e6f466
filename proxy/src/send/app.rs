//! Installation tokens of a GitHub App, limited to what one agent's rules can use.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::{Method, Request, header};
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use sandbox_github::{Hosts, Service};
use sandbox_policies::{Agent, App, InForce, Repository};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::permissions::{Access, Permissions};
use sandbox_host::{HostCommands, SecretError, read_secret};
use sandbox_net::upstream::{Upstream, UpstreamError};

/// Why an App has no token.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AppError {
    #[error(transparent)]
    Key(#[from] SecretError),
    #[error("its key is not an RSA private key in PEM, with its line breaks, as GitHub hands it out")]
    NotRsa,
    #[error("its key cannot sign")]
    CannotSign,
    #[error("an installation belongs to one owner: keep `repos` to one, or give `installation`")]
    SeveralOwners,
    #[error(
        "`repos` matches {0} repositories of the installation on {1}; a token covers 1 to {MOST_REPOSITORIES}"
    )]
    Repositories(usize, String),
    #[error("GitHub answered {call} with {status} {message:?}{hint}")]
    Answered { call: String, status: u16, message: String, hint: &'static str },
    #[error("GitHub did not answer {0}")]
    Late(String),
    #[error("GitHub's reply to {0} is not what its documentation describes")]
    Undocumented(String),
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Stopped(#[from] tokio::task::JoinError),
}

/// What a token is asked for.
#[derive(PartialEq, Eq)]
pub(super) struct Scope {
    repos: BTreeSet<String>,
    permissions: Permissions,
}

impl Scope {
    pub fn of(policy: &InForce) -> Self {
        let needed = |agent: &Agent| {
            let mut needed = Permissions::needed(agent.rules.operations());
            let writes_files = needed.0.get("contents") == Some(&Access::Write);
            if writes_files && !agent.protected_files.covers(".github/workflows/any.yml") {
                needed.add("workflows", Access::Write);
            }
            needed
        };
        let permissions = policy.agents().map(needed).reduce(|one, other| one.within(&other));
        // A ceiling's patterns may be wider than the agent's.
        let repos = policy.agents().filter(|agent| agent.ceiling.is_none()).flat_map(|agent| {
            // An installation has one owner. Its token reads the public repositories of others anyway.
            let owner = |name: &'_ str| name.split('/').next().map(str::to_owned);
            let owners: BTreeSet<_> = agent.repos.patterns().iter().map(|name| owner(name)).collect();
            agent
                .readable
                .patterns()
                .iter()
                .filter(move |name| owners.is_empty() || owners.contains(&owner(name)))
        });
        let is_reachable = |name: &&String| Repository::parse(name).is_none_or(|it| policy.covers(&it));
        Self {
            repos: repos.filter(is_reachable).cloned().collect(),
            permissions: permissions.unwrap_or_default(),
        }
    }
}

/// GitHub's API for Apps.
pub(super) struct Installation<'a> {
    upstream: &'a Upstream,
    hosts: Hosts,
}

#[derive(Deserialize)]
struct Installed {
    id: u64,
    account: Account,
    permissions: Permissions,
}

#[derive(Deserialize)]
struct Account {
    #[serde(alias = "slug")]
    login: String,
}

#[derive(Deserialize)]
struct Minted {
    token: String,
    expires_at: Timestamp,
}

impl<'a> Installation<'a> {
    pub fn new(upstream: &'a Upstream, host: Option<&str>) -> Self {
        Self { upstream, hosts: Hosts::new(host) }
    }

    /// A new token, and how long it lasts.
    pub async fn mint(
        &self,
        app: &App,
        scope: &Scope,
        policy: &InForce,
        commands: &HostCommands,
    ) -> Result<(SecretString, Duration), AppError> {
        let (signing, commands) = (app.clone(), commands.clone());
        let jwt = tokio::task::spawn_blocking(move || sign(&signing, &commands)).await??;
        let installed: Installed = self.call(Method::GET, &locate(app, scope)?, &jwt, None).await?;
        let path = format!("/app/installations/{}/access_tokens", installed.id);

        // Asking for a permission that the installation lacks fails the whole request.
        let mut request = json!({ "permissions": scope.permissions.within(&installed.permissions) });
        if policy.is_bounded() {
            let mut names: Vec<_> = match scope.repos.iter().map(|it| Repository::parse(it)).collect() {
                Some(exact) => exact,
                None => self.repositories(&path, &jwt).await?,
            };
            names.retain(|it| policy.covers(it) && it.owner().eq_ignore_ascii_case(&installed.account.login));
            // To GitHub, an empty list means every repository.
            if !(1..=MOST_REPOSITORIES).contains(&names.len()) {
                return Err(AppError::Repositories(names.len(), installed.account.login));
            }
            request["repositories"] = names.iter().map(Repository::name).collect();
        }
        let minted: Minted = self.call(Method::POST, &path, &jwt, Some(request)).await?;
        let lifetime = minted.expires_at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        Ok((minted.token.into(), lifetime))
    }

    pub async fn revoke(&self, token: &SecretString) -> Result<(), AppError> {
        self.send(Method::DELETE, "/installation/token", token, None).await.map(drop)
    }

    /// Every repository of the installation. GitHub takes no patterns, so a token that can only list them is minted.
    async fn repositories(&self, minting: &str, jwt: &SecretString) -> Result<Vec<Repository>, AppError> {
        #[derive(Deserialize)]
        struct Page {
            repositories: Vec<Named>,
        }
        #[derive(Deserialize)]
        struct Named {
            full_name: String,
        }

        let request = json!({ "permissions": Permissions::needed([]) });
        let token = self.call::<Minted>(Method::POST, minting, jwt, Some(request)).await?.token.into();
        let list = async {
            let mut all = Vec::new();
            for number in 1.. {
                let path = format!("/installation/repositories?per_page={PAGE}&page={number}");
                let page: Page = self.call(Method::GET, &path, &token, None).await?;
                all.extend(page.repositories.iter().filter_map(|it| Repository::parse(&it.full_name)));
                if page.repositories.len() < PAGE {
                    break;
                }
            }
            Ok(all)
        };
        let all = list.await;
        self.revoke(&token).await?;
        all
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        bearer: &SecretString,
        body: Option<Value>,
    ) -> Result<T, AppError> {
        // The parser's own message could quote a token.
        serde_json::from_slice(&self.send(method, path, bearer, body).await?)
            .map_err(|_| AppError::Undocumented(path.into()))
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        bearer: &SecretString,
        body: Option<Value>,
    ) -> Result<Bytes, AppError> {
        let request = Request::builder()
            .method(&method)
            .uri(self.hosts.url(Service::Api, path))
            .header(header::AUTHORIZATION, format!("Bearer {}", bearer.expose_secret()))
            .header(header::ACCEPT, "application/vnd.github+json")
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, concat!("sandbox/", env!("CARGO_PKG_VERSION")))
            .body(body.map(|body| Bytes::from(body.to_string())).unwrap_or_default())?;
        let reply = tokio::time::timeout(REPLY_TIME, self.upstream.fetch(request, LARGEST_REPLY)).await;
        let reply = reply.map_err(|_| AppError::Late(format!("{method} {path}")))??;
        if reply.status().is_success() {
            return Ok(reply.into_body());
        }
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let hint = match reply.status().as_u16() {
            401 => "; check the App's id, its key and this machine's clock",
            404 | 422 => "; check that the App is installed on each of `repos`",
            _ => "",
        };
        let message = body["message"].as_str().unwrap_or_default().into();
        Err(AppError::Answered {
            call: format!("{method} {path}"),
            status: reply.status().as_u16(),
            message,
            hint,
        })
    }
}

/// The path at which GitHub describes the installation.
fn locate(app: &App, scope: &Scope) -> Result<String, AppError> {
    if let Some(id) = app.installation {
        return Ok(format!("/app/installations/{id}"));
    }
    let owners: BTreeSet<_> = scope.repos.iter().filter_map(|name| name.split('/').next()).collect();
    match Vec::from_iter(owners)[..] {
        [owner] if !owner.contains('*') => Ok(match scope.repos.iter().find(|name| !name.contains('*')) {
            Some(repository) => format!("/repos/{repository}/installation"),
            // This route serves organisations too.
            None => format!("/users/{owner}/installation"),
        }),
        _ => Err(AppError::SeveralOwners),
    }
}

/// The JSON Web Token by which the App proves itself.
fn sign(app: &App, commands: &HostCommands) -> Result<SecretString, AppError> {
    let key = match PrivateKeyDer::from_pem_slice(read_secret(&app.key, commands)?.expose_secret().as_bytes())
    {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    };
    let key = key.ok_or(AppError::NotRsa)?;
    // GitHub accepts ten minutes at most, and advises a minute's margin for a clock that drifts.
    let now = Timestamp::now().as_second();
    let parts = [
        json!({ "alg": "RS256", "typ": "JWT" }),
        json!({ "iat": now - 60, "exp": now + 540, "iss": app.id }),
    ];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| AppError::CannotSign)?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)).into())
}

/// GitHub's limit.
const MOST_REPOSITORIES: usize = 500;
const PAGE: usize = 100;
const LARGEST_REPLY: usize = 16 << 20;
const REPLY_TIME: Duration = Duration::from_secs(20);
