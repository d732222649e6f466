//! Errors in words.

use std::error::Error;

/// An error and what led to it, on one line.
pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
