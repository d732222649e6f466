//! Finds out which contents a commit of the user's or of a remote already had.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;

use crate::files::folder::DISK;
use crate::files::version::{Store, Version};
use crate::git::authors::Candidate;
use crate::git::command::Git;
use crate::git::repository::{git_folder_of, top_of};
use crate::git::view::{Context, View};
use crate::git::{Phase, exchange, state};

/// The views of a run, each with the working trees that it began with.
pub type Views = [(Vec<PathBuf>, Mutex<View>)];

/// The paths of those `files` whose version is known. Where that cannot be found out, it is not.
pub fn known(
    views: &Views,
    context: &Context,
    store: &Store,
    phase: Phase,
    files: &[(PathBuf, Version)],
) -> Vec<PathBuf> {
    let mut by_tree = BTreeMap::<&Path, Vec<Candidate>>::new();
    for (path, version) in files {
        let tree = path.parent().and_then(top_of);
        let contents = DISK.read(store.file(version)).ok().flatten();
        if let Some((tree, contents)) = tree.zip(contents) {
            by_tree
                .entry(tree)
                .or_default()
                .push(Candidate { path: path.strip_prefix(tree).unwrap_or(path).into(), contents });
        }
    }
    let in_tree = |(tree, candidates): (&Path, Vec<Candidate>)| {
        let is_its = |(trees, view): &&(Vec<PathBuf>, Mutex<View>)| {
            trees.iter().any(|own| own == tree)
                || phase != Phase::Live && view.lock().checkouts.iter().any(|it| *it.tree == *tree)
        };
        let known = match views.iter().find(is_its) {
            Some((_, view)) => in_view(view, phase, &candidates).unwrap_or_default(),
            None if phase == Phase::Live => Vec::new(),
            // By now it is disarmed.
            None => {
                let (git, tips) = (
                    git_folder_of(&tree.join(".git")).map(|it| Git::new(&it, &context.commands)),
                    context.github_tips(),
                );
                let is_known = |it: &Candidate| {
                    git.as_ref().is_some_and(|git| it.is_at_a_tip(git, &tips).unwrap_or(false))
                };
                candidates.into_iter().filter(is_known).map(|it| it.path).collect()
            }
        };
        Vec::from_iter(known.into_iter().map(|path| tree.join(path)))
    };
    by_tree.into_iter().flat_map(in_tree).collect()
}

fn in_view(view: &Mutex<View>, phase: Phase, candidates: &[Candidate]) -> anyhow::Result<Vec<PathBuf>> {
    // A long import must not keep a file on the host. It is asked about again once that is through.
    let Some(mut view) = view.try_lock_for(Duration::from_millis(300)) else { return Ok(Vec::new()) };
    if phase == Phase::Live {
        // A pull writes its files a moment after its commits.
        let _ = exchange(&mut view, phase);
    }
    let checkouts = view.checkouts.clone();
    let own = Vec::from_iter(
        state::tips(&view.host.read(&checkouts)?.items).into_iter().take(MOST_TIPS).map(str::to_owned),
    );
    let (git, upstream, context, hash) =
        (view.git.clone(), view.upstream_tips(), view.context.clone(), view.repository.hash());
    drop(view);
    context.authors.known(
        &git,
        hash,
        [&own, &upstream],
        candidates,
        if phase == Phase::Live { 3_000 } else { 50_000 },
    )
}

const MOST_TIPS: usize = 2_000;
