//! A stand-in for GitHub, shared by the tests and the demo.

fn main() {}
