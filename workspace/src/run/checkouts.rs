//! Decides, as the first walk meets them, which checkouts are the user's, and notes what git knows of their files.

use std::path::{Path, PathBuf};

use anyhow::Context;
use parking_lot::Mutex;

use super::journal::Journal;
use crate::files::folder::Folder;
use crate::files::patterns::Patterns;
use crate::git::index::{Index, Listing};
use crate::git::repository::{Checkout, Repository, locate};
use crate::git::user::UserConfig;
use crate::walk::Tracked;

pub struct Checkouts<'a> {
    pub home: &'a Path,
    pub user: &'a UserConfig,
    /// The folders that are shared by name.
    pub shares: &'a [PathBuf],
    /// The runs of other agents that are not finished.
    pub others: &'a [Journal],
    /// Where each index is kept as it is now.
    pub folder: &'a Path,
    pub found: Mutex<Vec<(Repository, Checkout)>>,
}

impl Checkouts<'_> {
    pub fn enter(&self, tree: &Path) -> anyhow::Result<Option<Tracked>> {
        let Some((common, checkout)) = locate(tree) else { return Ok(None) };
        // Another agent may be writing this repository right now, so it is no more ours than theirs.
        if self.others.iter().any(|run| run.exposes(&common)) {
            return Ok(None);
        }
        let repository = Repository::open(&common, self.home)?;
        // A stray `.git` file must not bring in a repository from elsewhere on the host.
        if !self.shares.iter().any(|share| share == tree || common.starts_with(share))
            && !repository.claims(&checkout)
        {
            return Ok(None);
        }
        let mut found = self.found.lock();
        if found.iter().any(|(other, its)| other.common == common && its.prefix == checkout.prefix) {
            return Ok(None);
        }
        found.push((repository.clone(), checkout.clone()));
        let kept = self.folder.join(index_name(found.len() - 1));
        drop(found);
        let index = Index::open(&repository.folder(), checkout.prefix.as_ref(), repository.hash())?;
        Index::keep(index.file.as_ref(), &kept)?;
        tracked(tree, &repository, &kept, self.user).map(Some)
    }
}

/// What a walk needs of a checkout whose index is the file `index`.
pub fn tracked(
    tree: &Path,
    repository: &Repository,
    index: &Path,
    user: &UserConfig,
) -> anyhow::Result<Tracked> {
    let listing = Listing::read(Folder::trusted("").file(index)?.as_ref(), repository.hash())
        .context("cannot read its git index")?;
    let lists =
        [user.ignored(Some(repository)), repository.folder().read("info/exclude")?.unwrap_or_default()];
    let ignore = lists.iter().fold(Patterns::default(), |outer, list| outer.with(tree, list));
    Ok(Tracked { tree: tree.into(), common: repository.common.clone(), listing, ignore })
}

pub fn index_name(position: usize) -> String {
    format!("index-{position}")
}

/// What counts as ignored where there is no repository to say so.
pub fn usually_ignored(top: &Path, user: &UserConfig) -> Patterns {
    Patterns::default().with(top, b"node_modules/\n.venv/\n__pycache__/\n").with(top, &user.ignored(None))
}
