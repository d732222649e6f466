//! Where the default policy and the state live.

use std::env;
use std::path::PathBuf;

use anyhow::Context;

/// The policy that applies when neither a file nor flags are given.
pub fn default_policy() -> anyhow::Result<PathBuf> {
    Ok(config()?.join("policy.toml"))
}

/// The folder of the default policy.
pub fn config() -> anyhow::Result<PathBuf> {
    folder("XDG_CONFIG_HOME", ".config")
}

/// The folder of receipts, keys, approvals and counters.
pub fn state() -> anyhow::Result<PathBuf> {
    folder("XDG_STATE_HOME", ".local/state")
}

/// The folder of the agents' private homes.
pub fn data() -> anyhow::Result<PathBuf> {
    folder("XDG_DATA_HOME", ".local/share")
}

/// The user's home directory.
pub fn home() -> anyhow::Result<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute()).context("the home directory is unknown: set HOME")
}

fn folder(variable: &str, under_home: &str) -> anyhow::Result<PathBuf> {
    // A relative value would let the working directory supply the policy.
    let base = match env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute()) {
        Some(base) => base,
        None => home()?.join(under_home),
    };
    Ok(base.join("sandbox"))
}
