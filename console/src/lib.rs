//! The web page on which people watch agents and answer their requests.
//!
//! The page is static, and public. It gets all that it shows as JSON, through `reply::shown`, and
//! puts that into text nodes only. `guard` checks where a request comes from, and `access` from whom.

#![forbid(unsafe_code)]

mod access;
mod console;
mod details;
mod digest;
mod guard;
mod oidc;
mod reply;
mod routes;
mod runs;
mod server;
mod sessions;
mod waiting;

pub use access::Entrance;
pub use console::{Config, Console};
pub use oidc::Provider;
pub use routes::serve;
pub use server::Listener;
