//! The bytes that go to GitHub.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method};
use sha2::{Digest, Sha256};

/// A request in canonical form, without any credential.
#[derive(Clone, Debug)]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The host's name, in lower case.
    pub host: String,
    /// The canonical path and the query.
    pub path_and_query: PathAndQuery,
    /// The headers. Whoever sends the request sets `Content-Length` from the body, which may be rewritten.
    pub headers: HeaderMap,
    /// The whole body.
    pub body: Body,
}

/// A request body that has been received in full.
#[derive(Clone, Debug, Default)]
pub enum Body {
    /// No body.
    #[default]
    Empty,
    /// A body in memory.
    Bytes(Bytes),
    /// A body on disk: a pack or an upload.
    Spool(Spool),
}

impl Body {
    /// The length in bytes.
    pub fn length(&self) -> u64 {
        match self {
            Self::Empty => 0,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Spool(spool) => spool.length,
        }
    }

    /// The SHA-256 digest.
    pub fn sha256(&self) -> [u8; 32] {
        match self {
            Self::Empty => Sha256::digest([]).into(),
            Self::Bytes(bytes) => Sha256::digest(bytes).into(),
            Self::Spool(spool) => spool.sha256,
        }
    }

    /// The bytes, unless they are on disk.
    pub fn in_memory(&self) -> Option<&[u8]> {
        match self {
            Self::Empty => Some(&[]),
            Self::Bytes(bytes) => Some(bytes),
            Self::Spool(_) => None,
        }
    }
}

impl From<&serde_json::Value> for Body {
    fn from(json: &serde_json::Value) -> Self {
        Self::Bytes(json.to_string().into())
    }
}

/// A body in a file that has no name. Clones share the file, so read it with `read_at`.
#[derive(Clone, Debug)]
pub struct Spool {
    /// The file.
    pub file: Arc<File>,
    /// The body's length in bytes.
    pub length: u64,
    /// The body's SHA-256 digest.
    pub sha256: [u8; 32],
}
