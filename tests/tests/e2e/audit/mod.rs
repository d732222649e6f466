//! The sandbox as a security team uses it.

mod ceiling;
mod incident;
mod retention;
mod review;
mod roles;
mod shipping;
