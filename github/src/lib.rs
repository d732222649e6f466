//! Reads REST, git and GraphQL requests into calls, and filters replies.
pub mod downloads;
pub mod effect;
pub mod git;
pub mod graphql;
pub mod history;
pub mod secrets;
pub mod simulate;
