//! Puts the proxy together with its log, store and approvals, for `run`, `serve` and `apply` alike.

#![forbid(unsafe_code)]

mod assembly;
mod bundle_file;
mod notary;
mod store;
#[cfg(test)]
mod tests;

pub use assembly::{Assembly, Plan, Running, Unsent, Writes};
pub use bundle_file::BundleFile;
pub use notary::check_keys;
pub use store::Access;
