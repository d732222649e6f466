//! The request pipeline, the gateway, and the one module that sends credentials.
//!
//! Calls arrive from [`Inside`] a sandbox or at a [`Gateway`]. Both hand them to `pipeline`, and only
//! `send` can pass one on with a credential.

#![forbid(unsafe_code)]

mod caller;
mod config;
pub mod dry_run;
mod failure;
mod gateway;
mod identify;
mod inside;
mod limits;
mod lookup;
mod permissions;
mod pipeline;
mod programs;
mod proxy;
mod receipt;
mod recorder;
mod retries;
mod send;
mod tally;
mod trail;

pub use config::{Approver, Config};
pub use gateway::Gateway;
pub use identify::new_credential;
pub use inside::{AttemptLog, Dialer, Inside};
pub use permissions::{Access, Permissions};
pub use programs::Programs;
pub use proxy::Proxy;
pub use send::AttachedKey;
pub use tally::{Example, Tally};
pub use trail::Past;
