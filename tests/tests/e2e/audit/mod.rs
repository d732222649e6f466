//! The sandbox as a security team uses it.

mod retention;
mod review;
mod roles;
mod shipping;
