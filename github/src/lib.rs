//! Reads REST, git and GraphQL requests into calls, and filters replies.
//!
//! The crate has no network of its own. The proxy takes each request through a [`Session`]:
//! [`intake`](Session::intake), [`read`](Session::read), [`prepare`](Session::prepare),
//! [`resolve`](Session::resolve) for each fact that the judge needs, and [`reply`](Session::reply).
//! What must be asked of GitHub goes through the proxy's [`Lookup`].
//!
//! The modules are listed in layers. Each uses only those of earlier layers.

#![forbid(unsafe_code)]

// What every protocol needs.
pub mod base;

mod operation;
mod pack;

mod history;

// The protocols. None uses another.
mod attachments;
mod downloads;
pub mod git;
mod graphql;
mod links;
mod rest;

mod event;
mod stage;

pub mod describe;

mod session;

pub mod dry_run;
mod reply;

pub use base::api::{Api, Lookup, ReadOnly};
pub use base::framing::{Framing, REFUSAL_HEADER, Unread, refuse};
pub use base::hosts::{HostKind, Hosts, Service};
pub use base::reading::Reading;
pub use event::filter_event;
pub use reply::{Filter, is_bulk, outcome, reading};
pub use session::{Intake, Session};
pub use stage::{Parsed, Prepared};
