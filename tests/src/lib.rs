//! End-to-end tests of the real binary, and the world they run in.
