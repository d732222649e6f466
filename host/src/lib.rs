//! Runs commands and reads secrets on the host, out of the agent's reach.

#![forbid(unsafe_code)]

mod command;
pub mod paths;
mod secret;
mod signer;

pub use command::{CommandError, HostCommands, secret_path};
pub use secret::{SecretError, describe_source, read_secret};
pub use signer::{SIGNING_HOST, SignError, Signer};
