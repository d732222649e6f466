//! End-to-end tests. They are one binary, which links once.

mod agents;
mod approvals;
mod ci;
mod clients;
mod containment;
mod crashes;
mod faults;
mod files;
mod first_use;
mod forbidden;
mod gateway;
mod git;
mod graphql;
mod guardrails;
mod hosts;
mod pipeline;
mod policy_commands;
mod presets;
mod read_repos;
mod receipts;
mod report;
mod running;
mod terminal;
mod tokens;
mod workspace_git;
mod world;
