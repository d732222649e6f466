//! The sandbox as a security team uses it.

mod retention;
mod shipping;
