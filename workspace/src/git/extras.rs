//! What tools keep in a git folder besides git's own files: hooks, and such things as git-crypt's keys.

use std::path::Path;

use crate::files::folder::DISK;
use crate::files::stored::RawPath;
use crate::files::version::{Files, Store};

/// Those of a view, by their path in it.
pub fn keep(view: &Path, store: &Store) -> std::io::Result<Files> {
    let names = DISK.list(view)?.into_iter().filter_map(|(name, _)| name.into_string().ok());
    let gits = names
        .filter(|name| is_gits(name))
        .chain(["info/exclude", "info/sparse-checkout", "info/refs"].map(String::from));
    let mut files = store.keep_all(view, &Vec::from_iter(gits.map(RawPath::from)))?;
    files.retain(|name, _| name.extension().is_none_or(|it| it != "sample" && it != "lock"));
    Ok(files)
}

fn is_gits(name: &str) -> bool {
    OWN.split(' ').any(|own| own == name)
        || ["rebase-", "sharedindex.", "gc.", "fsmonitor--", "next-index-", "index.", "packed-refs.", "tmp_"]
            .iter()
            .any(|it| name.starts_with(it))
        || ["HEAD", "MSG", "_MERGE"].iter().any(|it| name.ends_with(it))
        || ["MERGE_", "BISECT_", "NOTES_MERGE"].iter().any(|it| name.starts_with(it))
}

const OWN: &str = "branches commondir config config.worktree description gitdir index lfs logs modules objects packed-refs \
    refs reftable rr-cache sequencer shallow worktrees";
