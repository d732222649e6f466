//! The REST API.

mod confine;
mod read;
pub(crate) mod reply;
mod write;

pub(crate) use read::{is_graphql, read};
pub(crate) use write::Write;
