//! The signed log of calls: keys, writing, verification and export.
