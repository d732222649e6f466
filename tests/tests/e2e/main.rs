//! End-to-end tests. They are one binary, which links once.

mod world;
