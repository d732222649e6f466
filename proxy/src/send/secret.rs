//! The operator's own token, and why there may be no token at all.

use std::env;

use http::HeaderValue;
use sandbox_host::{HostCommands, SecretError, describe_source, read_secret};
use sandbox_policies::SecretSource;
use secrecy::{ExposeSecret, SecretString};

use super::app::AppError;

/// Why there is no GitHub token. Its text holds no secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("no GitHub token: {0}")]
    Unreadable(#[from] SecretError),
    #[error("no GitHub token: {0} must hold the token alone, with no name, quotes or second line")]
    NotAlone(String),
    #[error(
        "{0}. Outside the sandbox, set GITHUB_TOKEN, run `gh auth login`, or give `token` under [github]"
    )]
    NotFound(Box<Self>),
    #[error("cannot get a token for the GitHub App {0}: {1}")]
    App(String, AppError),
    #[error("the GitHub token holds characters that no token has")]
    Unusable,
    #[error("the policy cannot be read")]
    NoPolicy,
    #[error(transparent)]
    Stopped(#[from] tokio::task::JoinError),
}

/// A secret that can be a GitHub token.
pub(super) fn read_token(source: &SecretSource, commands: &HostCommands) -> Result<SecretString, TokenError> {
    let token = read_secret(source, commands)?;
    if token.expose_secret().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
        return Ok(token);
    }
    Err(TokenError::NotAlone(describe_source(source)))
}

/// The token from the usual places.
pub(super) fn find_token(host: Option<&str>, commands: &HostCommands) -> Result<SecretString, TokenError> {
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    if let Some(name) = ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().find(is_set) {
        return read_token(&SecretSource::Env(name.to_owned()), commands);
    }
    let words = ["gh", "auth", "token", "--hostname", host.unwrap_or("github.com")];
    read_token(&SecretSource::Command(words.map(str::to_owned).into()), commands)
        .map_err(|why| TokenError::NotFound(why.into()))
}

/// A header value that is never printed, and never enters an HTTP/2 compression table.
pub(super) fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
