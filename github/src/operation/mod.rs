//! What GitHub's operations mean, for REST and for GraphQL, which is judged as the REST that it equals.

pub(crate) mod authors;
pub(crate) mod effects;
pub(crate) mod exposure;
pub(crate) mod facts;
pub(crate) mod input;
pub(crate) mod outcome;
pub(crate) mod search;
