//! Every operation that the sandbox knows: GitHub's REST operations, and some of our own.

mod router;
mod traits;

use std::fmt;

pub use router::{Parameter, Route, Shape};
pub(crate) use router::{parameter, parts};
pub use traits::is_sensitive_word;

/// One operation of the catalogue.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operation(u16);

struct Entry {
    name: &'static str,
    method: &'static str,
    is_write: bool,
    paths: &'static [&'static str],
}

impl Operation {
    /// The operation with a name that the code spells out. In a constant, a wrong name fails the build.
    pub const fn named(name: &str) -> Self {
        Self::find(name).expect("the catalogue has this operation")
    }

    /// The operation with this name.
    pub const fn find(name: &str) -> Option<Self> {
        // The standard library's search and comparison cannot run at compile time.
        let (name, mut low, mut high) = (name.as_bytes(), 0, TABLE.len());
        while low < high {
            let middle = (low + high) / 2;
            let (other, mut at) = (TABLE[middle].name.as_bytes(), 0);
            while at < name.len() && at < other.len() && name[at] == other[at] {
                at += 1;
            }
            match (at == name.len(), at == other.len()) {
                (true, true) => return Some(Self(middle as u16)),
                (true, false) => high = middle,
                (false, false) if name[at] < other[at] => high = middle,
                (false, _) => low = middle + 1,
            }
        }
        None
    }

    /// Every operation, in order of name.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..TABLE.len() as u16).map(Self)
    }

    /// Its name: `issues/create`.
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    /// Whether it changes anything.
    pub fn is_write(self) -> bool {
        self.entry().is_write
    }

    /// Its REST method, unless it is one of ours.
    pub fn method(self) -> Option<&'static str> {
        self.path().map(|_| self.entry().method)
    }

    /// Its REST path, with parameters in braces, unless it is one of ours.
    pub fn path(self) -> Option<&'static str> {
        self.paths().first().copied()
    }

    pub(crate) fn paths(self) -> &'static [&'static str] {
        self.entry().paths
    }

    fn entry(self) -> &'static Entry {
        &TABLE[usize::from(self.0)]
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// In order of name.
const TABLE: &[Entry] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_is_found_by_its_name_alone() {
        assert!(Operation::all().count() > 1200);
        for operation in Operation::all() {
            assert_eq!(Operation::find(operation.name()), Some(operation));
            assert_eq!(Operation::find(&format!("{operation}?")), None);
        }
    }
}
