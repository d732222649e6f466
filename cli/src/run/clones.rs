//! The repositories that an agent can read from disk, with no call.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use sandbox_workspace::git::remote_urls;
use sandbox_workspace::layout::Layout;

use crate::paths;
use crate::policy::choose::repository_in;

/// The remotes on `host` of each clone that holds a shared folder, or lies directly in one.
pub fn shared(layout: &Layout, host: &str) -> anyhow::Result<Vec<String>> {
    let home = paths::home()?;
    let shared = layout.writable().iter().chain(layout.readable());
    let mut found = BTreeSet::new();
    for folder in shared.flat_map(|folder| clones_in(folder).chain([folder.clone()])) {
        match remote_urls(&folder, &home) {
            // A home that is a repository tracks a few settings, not the folders below it.
            Ok(Some((top, remotes))) if top != home => {
                found.extend(remotes.iter().filter_map(|(_, url)| repository_in(url, host)));
            }
            Ok(_) => {}
            // It stands for a repository that is not known, and so may be private.
            Err(_) => found.extend(["*".to_owned()]),
        }
    }
    Ok(found.into_iter().collect())
}

fn clones_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path()).filter(|folder| folder.join(".git").exists())
}
