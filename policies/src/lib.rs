//! The policy file, the operation catalogue, presets and the judge.

pub mod call;
pub mod judge;
