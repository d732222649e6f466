//! End-to-end tests. They are one binary, which links once.

mod agents;
mod approvals;
mod ci;
mod clients;
mod containment;
mod crashes;
mod files;
mod first_use;
mod git;
mod policy_commands;
mod receipts;
mod report;
mod running;
mod terminal;
mod tokens;
mod workspace_git;
mod world;
mod pipeline;
mod hosts;
mod guardrails;
mod forbidden;
mod faults;
mod gateway;
mod presets;
mod graphql;
