//! What a test and the stand-in say to each other, as lines of JSON on its standard streams.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The real token: the runner holds it, and the stand-in accepts it.
pub const TOKEN: &str = concat!("ghp_", "StandIn0Real0Token0NeverSeenInside00");

/// Where the stand-in answers as GitHub.
pub const GITHUB_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// Where it answers as any other local host.
pub const LOCAL_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 3);
/// Where it answers as any public host. The address is given to the world's loopback interface.
pub const PUBLIC_ADDRESS: Ipv4Addr = Ipv4Addr::new(11, 0, 0, 1);

/// An instruction to the stand-in. Each is answered with one JSON value.
#[derive(Debug, Serialize, Deserialize)]
pub enum Instruction {
    /// Answers with every [`Seen`] request.
    Requests,
    /// Empties the request log.
    Forget,
    /// Adds a script, ahead of the earlier ones.
    Script(Box<Script>),
    /// Lets one held reply, or one further event, go.
    Release,
    /// Closes every open connection.
    Disconnect,
    /// Stops offering HTTP/2 to new connections.
    OnlyHttp1,
    /// Shows a self-signed certificate for this host from now on.
    Distrust(String),
    /// Answers with a trusted certificate for this host and its key, both as PEM.
    Certificate(String),
    /// Answers with the model.
    Model,
    /// Replaces the model.
    SetModel(Value),
    /// Makes an API call with the token, outside the log, and answers with its status and JSON.
    Call { method: String, path: String, body: Value },
}

/// A request that reached the stand-in. It is logged as soon as its head arrives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    pub method: String,
    pub host: String,
    /// The path and the query, as sent.
    pub path: String,
    /// `HTTP/1.1` or `HTTP/2.0`.
    pub version: String,
    pub tls: bool,
    /// The number of the connection that carried it.
    pub connection: u64,
    /// By lowercase name. Repeated headers are joined with commas.
    pub headers: BTreeMap<String, String>,
    /// The credential in `Authorization`, whichever scheme carried it.
    pub credential: Option<String>,
    /// The first MiB of the body, as text.
    pub body: String,
    pub body_length: usize,
    /// In hexadecimal. Empty until the whole body has arrived.
    pub body_sha256: String,
}

impl Seen {
    /// The value of a header, by its lowercase name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The body, or `null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Whether it carried the real token.
    pub fn has_token(&self) -> bool {
        self.credential.as_deref() == Some(TOKEN)
    }

    /// Whether it could change something: git fetches and GraphQL queries cannot, though they are posted.
    pub fn is_write(&self) -> bool {
        if self.path.ends_with("/graphql") {
            return self.json()["query"]
                .as_str()
                .is_none_or(|text| text.trim_start().starts_with("mutation"));
        }
        !matches!(self.method.as_str(), "GET" | "HEAD") && !self.path.ends_with("/git-upload-pack")
    }
}

/// A reply or a fault for the requests that match. What it leaves unset is handled as usual.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Script {
    pub method: Option<String>,
    pub host: Option<String>,
    pub path: String,
    pub request_header: Option<(String, String)>,
    pub times: Option<usize>,
    pub delay: Duration,
    pub held: bool,
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    pub body: Option<Content>,
    pub fault: Option<Fault>,
}

/// The body of a scripted reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Bytes(Vec<u8>),
    Zeros(u64),
    Events(Vec<String>),
}

/// A way for a reply to go wrong. The request has been carried out by then.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Reset,
    ResetInBody,
    StallInBody,
}

impl Script {
    /// Matches `"GET /path"` or `"/path"`, whatever the query. A final `*` matches any rest.
    pub fn on(request: &str) -> Self {
        let (method, path) = request.split_once(' ').map_or((None, request), |(m, p)| (Some(m), p));
        Self { method: method.map(Into::into), path: path.into(), ..Self::default() }
    }

    /// Matches on this host only.
    pub fn host(self, host: &str) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Matches only requests with this header, named in lowercase.
    pub fn with(self, name: &str, value: &str) -> Self {
        Self { request_header: Some((name.into(), value.into())), ..self }
    }

    /// Matches only so many requests.
    pub fn times(self, times: usize) -> Self {
        Self { times: Some(times), ..self }
    }

    /// Waits before it replies.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Stalls before it carries the request out, until [`World::release`](crate::World::release).
    pub fn held(self) -> Self {
        Self { held: true, ..self }
    }

    /// Replies with this status.
    pub fn status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Sets a header of the reply.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Replies with these bytes.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(Content::Bytes(body.into())), ..self }
    }

    /// Replies with this JSON.
    pub fn json(self, body: Value) -> Self {
        self.header("content-type", "application/json; charset=utf-8").body(body.to_string())
    }

    /// Replies with so many zero bytes, which it never holds in memory.
    pub fn zeros(self, length: u64) -> Self {
        Self { body: Some(Content::Zeros(length)), ..self }
    }

    /// Streams the first chunk at once, and another at each [`World::release`](crate::World::release).
    pub fn events(self, chunks: &[&str]) -> Self {
        let chunks = chunks.iter().map(|&chunk| chunk.into()).collect();
        Self { body: Some(Content::Events(chunks)), ..self.header("content-type", "text/event-stream") }
    }

    /// Closes the connection in place of replying.
    pub fn reset(self) -> Self {
        Self { fault: Some(Fault::Reset), ..self }
    }

    /// Sends the head and half of the body, then closes the connection.
    pub fn reset_in_body(self) -> Self {
        Self { fault: Some(Fault::ResetInBody), ..self }
    }

    /// Sends the head and half of the body, then nothing more.
    pub fn stall_in_body(self) -> Self {
        Self { fault: Some(Fault::StallInBody), ..self }
    }
}
