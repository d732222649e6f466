//! What the agent sees of the host, and what becomes of its changes: files, variables, trust, toolchains and git.

#![forbid(unsafe_code)]

pub mod environment;
pub mod git;
mod keystore;
pub mod layout;
pub mod profile;
pub mod tool_settings;
pub mod trust;
