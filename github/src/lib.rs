//! Reads REST, git and GraphQL requests into calls, and filters replies.
//!
//! The crate has no network of its own. The proxy takes each request through a [`Session`]:
//! [`intake`](Session::intake), [`read`](Session::read), [`prepare`](Session::prepare),
//! [`resolve`](Session::resolve) for each fact that the judge needs, and [`reply`](Session::reply).
//! What must be asked of GitHub goes through the proxy's [`Lookup`].

#![forbid(unsafe_code)]

mod api;
mod cursor;
mod downloads;
pub mod effect;
mod framing;
pub mod git;
pub mod graphql;
mod head;
pub mod history;
mod hosts;
mod reply;
pub mod rest;
mod session;
pub mod simulate;

pub use api::{Api, Lookup};
pub use framing::{Framing, REFUSAL_HEADER, refuse};
pub use hosts::{HostKind, Hosts, Service};
pub use reply::{Filter, is_bulk, outcome};
pub use sandbox_common::secrets;
pub use session::{Intake, Session, Unread};
