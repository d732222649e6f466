//! The sandbox's own questions to GitHub.

use std::ops::Deref;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use sandbox_common::text::shorten;
use sandbox_policies::Repository;
use sandbox_policies::call::{Body, Reason, Refusal, Request};
use serde_json::{Value, json};

use super::hosts::{Hosts, Service};

/// A request that changes nothing: a GET, a GraphQL query or a fetch. Only this file can make one.
#[derive(Clone)]
pub struct ReadOnly(Request);

impl Deref for ReadOnly {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.0
    }
}

/// Sends the sandbox's own reads: with the token, paced and recorded.
pub trait Lookup: Sync {
    /// Gives the whole reply, whatever its status, and follows no redirect.
    fn send(&self, request: ReadOnly) -> BoxFuture<'_, Result<Response<Bytes>, Refusal>>;
}

/// GitHub's API, for look-ups. A failure is a refusal, `fact-unavailable` unless the proxy names another.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    /// Where the API is.
    pub hosts: &'a Hosts,
    /// What sends the requests.
    pub lookup: &'a dyn Lookup,
}

impl Api<'_> {
    /// The JSON at a REST path, which must exist. Put text into a path with [`super::path::encode`].
    pub async fn json(self, path: &str) -> Result<Value, Refusal> {
        self.find(path).await?.ok_or_else(|| unavailable("it does not exist, or the token cannot see it"))
    }

    /// The JSON at a REST path, or `None` if GitHub says that nothing is there.
    pub async fn find(self, path: &str) -> Result<Option<Value>, Refusal> {
        let response = self.get(path, "application/vnd.github+json").await?;
        if response.status() == StatusCode::NOT_FOUND { Ok(None) } else { parse(&response).map(Some) }
    }

    /// The reply to a GET, whatever its status. It follows a renamed repository to its id.
    pub async fn get(self, path: &str, accept: &'static str) -> Result<Response<Bytes>, Refusal> {
        let response = self.send(Service::Api, path, accept, Body::Empty).await?;
        let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        match location
            .filter(|_| response.status().is_redirection())
            .and_then(|url| self.hosts.locate_url(url))
        {
            Some((Service::Api, moved)) => self.send(Service::Api, moved, accept, Body::Empty).await,
            _ => Ok(response),
        }
    }

    /// The whole reply to a GraphQL query: its `data` and its `errors`.
    pub async fn graphql(self, query: &str, variables: Value) -> Result<Value, Refusal> {
        // With no operation named, GitHub runs a document only if it has just one.
        if !query.starts_with("query") {
            return Err(unavailable("it is not a query"));
        }
        let body = Body::from(&json!({ "query": query, "variables": variables }));
        parse(&self.send(Service::Graphql, "", "application/json", body).await?)
    }

    /// The answer to a command of git's protocol, version 2.
    pub(crate) async fn upload_pack(
        self,
        repository: &Repository,
        command: Vec<u8>,
    ) -> Result<Bytes, Refusal> {
        let (path, body) = (format!("/{repository}.git/git-upload-pack"), Body::Bytes(command.into()));
        let response = self.send(Service::Web, &path, "application/x-git-upload-pack-result", body).await?;
        if response.status() == StatusCode::OK { Ok(response.into_body()) } else { Err(failed(&response)) }
    }

    async fn send(
        self,
        service: Service,
        path: &str,
        accept: &'static str,
        body: Body,
    ) -> Result<Response<Bytes>, Refusal> {
        let (host, prefix) = self.hosts.address(service);
        let path_and_query =
            format!("{prefix}{path}").try_into().map_err(|_| unavailable("it has no address"))?;
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("sandbox/", env!("CARGO_PKG_VERSION"))));
        if service == Service::Graphql {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        } else if service == Service::Web {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-git-upload-pack-request"));
            headers.insert("git-protocol", HeaderValue::from_static("version=2"));
        }
        let method = if service == Service::Api { Method::GET } else { Method::POST };
        self.lookup
            .send(ReadOnly(Request { method, host: host.to_owned(), path_and_query, headers, body }))
            .await
    }
}

pub(crate) fn parse(response: &Response<Bytes>) -> Result<Value, Refusal> {
    if response.status() != StatusCode::OK {
        return Err(failed(response));
    }
    serde_json::from_slice(response.body()).map_err(|_| unavailable("GitHub's answer is not JSON"))
}

/// The refusal for a look-up that GitHub turned down: its cause, and the headers that say when to try again.
pub(crate) fn failed(response: &Response<Bytes>) -> Refusal {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let words = body["message"].as_str().or(body["errors"][0]["message"].as_str());
    let words = words.map(|words| format!(" ({})", shorten(words, 300))).unwrap_or_default();
    let mut refusal =
        unavailable(format_args!("GitHub answered with status {}{words}", response.status().as_u16()));
    if response.status() == StatusCode::UNAUTHORIZED {
        refusal.message += " The sandbox's token is wrong or has expired, which the operator must mend.";
    }
    let passed = response.headers().iter().filter(|(name, _)| {
        name.as_str().starts_with("x-ratelimit-") || PASSED_HEADERS.contains(&name.as_str())
    });
    refusal
        .details
        .get_or_insert_default()
        .headers
        .extend(passed.map(|(name, value)| (name.clone(), value.clone())));
    refusal
}

/// The refusal for a look-up that gave no usable answer. `why` must not tell what the agent may not read.
pub(crate) fn unavailable(why: impl std::fmt::Display) -> Refusal {
    let message = format!("Something that this call refers to had to be looked up first, but {why}.");
    Refusal::new(Reason::FactUnavailable, message)
}

const PASSED_HEADERS: [&str; 4] =
    ["retry-after", "x-accepted-github-permissions", "x-github-request-id", "x-github-sso"];
