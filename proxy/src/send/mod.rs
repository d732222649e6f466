//! The one module that holds real credentials and sends them. Nothing here hands one out.
//!
//! | What leaves | What it takes |
//! |---|---|
//! | a read | a permit |
//! | a write | a permit, its recorded intent, and a [`Writer`], which a dry run never gets |
//! | a look-up | a request that can only read |
//! | a request with an attached key | a permit for its host |
//! | a sign-in or a refresh | a permit for its host, and an address in `sign_in` |

mod app;
mod foreign;
mod github;
mod keys;
mod login;
mod secret;
mod token;

pub(crate) use github::{Sender, Sink, Writer};
pub use keys::AttachedKey;
pub(crate) use keys::AttachedKeys;
pub(crate) use secret::TokenError;
