//! Puts the proxy together with its log, store and approvals, for `run`, `serve` and `apply` alike.

#![forbid(unsafe_code)]

mod assembly;
mod bundle_file;
mod queue;
mod store;

pub use assembly::{Assembly, Plan, Running, Unsent, Writes};
pub use bundle_file::BundleFile;
pub use queue::open_queue;
pub use store::open_store;
