//! What is looked for: the shapes of well-known keys, and real credentials.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem::Finder;
use parking_lot::RwLock;

use super::shapes;

#[derive(Default)]
pub(super) struct Patterns {
    /// Each credential as it is, and as it shows inside base64.
    credentials: RwLock<Vec<Finder<'static>>>,
}

impl Patterns {
    pub(super) fn add_credential(&self, value: &str) {
        let value = value.as_bytes();
        if value.len() < SHORTEST_CREDENTIAL || self.credentials.read().iter().any(|it| it.needle() == value)
        {
            return;
        }
        // Whole groups of three bytes encode the same whatever surrounds them.
        let encoded =
            (0..3).map(|skip| BASE64_STANDARD_NO_PAD.encode(&value[skip..][..(value.len() - skip) / 3 * 3]));
        let forms = encoded.map(String::into_bytes).chain([value.to_vec()]);
        self.credentials.write().extend(forms.map(|form| Finder::new(&form).into_owned()));
    }

    /// Every secret, in order. Where a real credential has a known shape, it comes first.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Found> {
        let mut found = self.find_credentials(text);
        found.extend(shapes::find(text).map(|(kind, range)| Found {
            kind,
            range,
            is_real_credential: false,
        }));
        found.sort_by_key(|found| found.range.start);
        found
    }

    pub(super) fn find_credentials(&self, text: &[u8]) -> Vec<Found> {
        let credentials = self.credentials.read();
        let ranges = credentials
            .iter()
            .flat_map(|finder| finder.find_iter(text).map(|start| start..start + finder.needle().len()));
        ranges
            .map(|range| Found { kind: "a real credential of this run", range, is_real_credential: true })
            .collect()
    }
}

pub(super) struct Found {
    pub(super) kind: &'static str,
    pub(super) range: Range<usize>,
    pub(super) is_real_credential: bool,
}

const SHORTEST_CREDENTIAL: usize = 8;
