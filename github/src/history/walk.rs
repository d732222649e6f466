//! Walks several versions of a tree side by side.

use sandbox_policies::call::Refusal;

use super::objects::{Objects, too_much};
use crate::pack::object::{Entry, Id, Tree, join, require_sane_path};

/// What each version has at one path.
pub(super) type Versions = [Option<Entry>];

/// Up to `most` files that are not the same in all of `roots`, and that `wants` picks.
///
/// `wants` is asked about each such folder too, with `true`, before it is opened. Where a path is a file in
/// one version and a folder in another, it is both, each absent from the other version.
pub(super) async fn differences(
    objects: &mut Objects<'_>,
    roots: &[Id],
    most: usize,
    wants: impl Fn(&str, bool, &Versions) -> bool,
) -> Result<Vec<(String, Vec<Option<Entry>>)>, Refusal> {
    let differ = |versions: &Versions| versions.windows(2).any(|pair| pair[0] != pair[1]);
    let roots: Vec<_> = roots.iter().map(|&id| Some(Entry::folder(id))).collect();
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    if differ(&roots) && wants("", true, &roots) {
        folders.push((String::new(), 0, roots));
    }
    while let Some((folder, depth, versions)) = folders.pop() {
        require_sane_path(&folder, depth)?;
        let (mut trees, mut held) = (Vec::new(), 0);
        for version in &versions {
            let tree = objects.tree(version.map_or(Tree::EMPTY, |entry| entry.id)).await?;
            objects.step(OPENING + tree.entries().len()).await?;
            held += tree.entries().len();
            if held > MOST_HELD {
                return Err(too_much());
            }
            trees.push(tree);
        }
        let mut rests: Vec<_> = trees.iter().map(|tree| tree.entries()).collect();
        let mut row = Vec::new();
        while let Some(name) = rests.iter().filter_map(|rest| Some(&rest.first()?.0)).min() {
            row.clear();
            for rest in &mut rests {
                let is_here = rest.first().is_some_and(|(next, _)| next == name);
                row.push(is_here.then(|| rest.split_off_first()).flatten().map(|(_, entry)| *entry));
            }
            for is_folder in [true, false].into_iter().filter(|_| differ(&row)) {
                let versions: Vec<_> =
                    row.iter().map(|entry| entry.filter(|it| it.is_folder() == is_folder)).collect();
                let path = join(&folder, name);
                if !differ(&versions) || !wants(&path, is_folder, &versions) {
                    continue;
                }
                // What waits to be walked takes memory.
                objects.step(path.len() + OPENING * versions.len()).await?;
                if is_folder {
                    folders.push((path, depth + 1, versions));
                } else {
                    files.push((path, versions));
                }
                if files.len() >= most {
                    return Ok(files);
                }
            }
        }
    }
    Ok(files)
}

/// The tree of a commit, then that of each parent, or the empty tree if there is none.
pub(super) async fn own_and_parents(objects: &mut Objects<'_>, id: Id) -> Result<Vec<Id>, Refusal> {
    let commit = objects.commit(id).await?;
    let mut trees = vec![commit.tree];
    for &parent in &commit.parents {
        objects.step(OPENING).await?;
        trees.push(objects.commit(parent).await?.tree);
    }
    trees.extend(commit.parents.is_empty().then_some(Tree::EMPTY));
    Ok(trees)
}

/// Whether the first version is none of the others.
pub(super) fn is_original(versions: &Versions) -> bool {
    !versions[1..].contains(&versions[0])
}

/// What opening an object costs, counted in entries.
const OPENING: usize = 32;
/// The most entries in all versions of one folder.
const MOST_HELD: usize = 1_000_000;
