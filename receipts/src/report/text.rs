//! Outside text, made fit for a report.

use sandbox_common::text::{shorten, visible};

/// Outside text as one line of bounded length, with nothing hidden.
pub(super) fn plain(text: &str) -> String {
    visible(&shorten(text, LONGEST_TEXT)).into_owned()
}

pub(super) const LONGEST_TEXT: usize = 300;
