//! GraphQL: blocked, or scoped to what the agent's rules admit over REST.
//!
//! A document is resolved and checked against the allow-list in `data/graphql.txt`. Its fields become
//! actions, its mutations the REST writes that they equal, and it is sent as it was understood.

mod allowed;
mod answer;
mod document;
mod error;
mod mutation;
mod nodes;
mod parse;
mod plan;
mod reads;
mod reply;
#[cfg(test)]
mod tests;
mod translate;
mod values;
mod writes;

pub(crate) use answer::{NewIds, answer};
pub(crate) use plan::{Plan, Unresolved, read};
pub(crate) use reply::{filter, outcome};
