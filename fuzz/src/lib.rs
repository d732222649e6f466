//! What the fuzz targets share.

pub mod history;
pub mod requests;

mod session;
