//! The store that a policy names.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use sandbox_host::{HostCommands, read_secret};
use sandbox_policies::Settings;
use sandbox_state::{Embedded, Store, Valkey};
use secrecy::ExposeSecret;

/// Opens the store. It needs no runtime, and connects to nothing until it is used.
pub fn open_store(
    settings: &Settings,
    state: &Path,
    commands: &HostCommands,
) -> anyhow::Result<Arc<dyn Store>> {
    let Some(shared) = &settings.state else { return Ok(Arc::new(Embedded::open(state))) };
    let password = shared.password.as_ref().map(|source| read_secret(source, commands)).transpose();
    let password = password.context("cannot read the password of [state]")?;
    Ok(Arc::new(Valkey::open(&shared.url, password.as_ref().map(ExposeSecret::expose_secret))?))
}
