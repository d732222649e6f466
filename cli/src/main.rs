//! Runs an untrusted agent whose only route to GitHub is a policy-enforcing proxy.

fn main() {}
