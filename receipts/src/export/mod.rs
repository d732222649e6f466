//! Calls in the formats of other tools: OCSF events for a SIEM, and CSV for a spreadsheet.

mod csv;
mod ocsf;

pub use self::csv::Csv;
pub use self::ocsf::{ocsf, ocsf_end, ocsf_start};
