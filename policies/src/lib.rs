//! The policy file, the operation catalogue, presets and the judge.
