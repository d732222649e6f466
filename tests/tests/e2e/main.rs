//! End-to-end tests. They are one binary, which links once.

mod ci;
mod policy_commands;
mod receipts;
mod report;
mod tokens;
mod world;
mod clients;
mod containment;
mod crashes;
mod files;
mod first_use;
mod running;
mod terminal;
mod workspace_git;
