//! What a push brings, for the person who approves it.

use std::collections::{BTreeSet, HashSet, VecDeque};

use sandbox_policies::call::{Reason, RefMove, Refusal};

use super::graph::Graph;
use super::objects::{Objects, Sources, parse_id};
use super::walk::{differences, is_original, own_and_parents};
use crate::pack::object::Id;

/// The new commits of a push, and the files that they add, change or delete. Its text is the agent's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    /// The id and subject of the newest commits.
    pub(crate) commits: Vec<(String, String)>,
    /// How many new commits there are in all.
    pub(crate) commit_count: usize,
    /// Paths, sorted.
    pub(crate) files: Vec<String>,
    /// Whether the list of files may be incomplete.
    pub(crate) has_more_files: bool,
}

/// Summarises the moves of a push, which are all in one repository.
pub(crate) async fn summarise(sources: Sources<'_>, moves: &[RefMove]) -> Result<Summary, Refusal> {
    let mut summary = Summary::default();
    let Some(first) = moves.first() else { return Ok(summary) };
    let objects = &mut Objects::new(sources, &first.repository);
    let commits = new_commits(objects, moves).await?;
    summary.commit_count = commits.len();
    for &id in commits.iter().take(MOST_COMMITS) {
        let subject = sources.scanner.redact(&objects.commit(id).await?.subject).into_owned();
        summary.commits.push((id.to_string(), subject));
    }

    objects.lookups_left = MOST_LOOKUPS;
    let mut files = BTreeSet::new();
    summary.has_more_files = match list_files(objects, &commits, &mut files).await {
        Err(refusal) if refusal.reason != Reason::TooLarge => return Err(refusal),
        listed => listed.is_err() || files.len() > MOST_FILES,
    };
    summary.files = files.iter().take(MOST_FILES).map(|path| sources.scanner.redact(path).into()).collect();
    Ok(summary)
}

/// Up to `most` of the commits that a branch has now and would lose, with their subjects.
pub(crate) async fn dropped(
    sources: Sources<'_>,
    ref_move: &RefMove,
    old: &str,
    most: usize,
) -> Result<Vec<String>, Refusal> {
    let objects = &mut Objects::new(sources, &ref_move.repository);
    let tip = objects.peel(parse_id(&ref_move.to)?).await?;
    let graph = Graph::load(objects, tip).await?;
    let (mut lost, mut seen, mut next) = (Vec::new(), HashSet::new(), VecDeque::from([parse_id(old)?]));
    while let Some(id) = next.pop_front().filter(|_| lost.len() < most) {
        if seen.insert(id) && !graph.reaches(objects, tip, id).await? {
            let commit = objects.commit(id).await?;
            lost.push(format!("{id:.10} {}", commit.subject));
            next.extend(&commit.parents);
        }
    }
    Ok(lost)
}

/// Newest first.
pub(super) async fn new_commits(objects: &mut Objects<'_>, moves: &[RefMove]) -> Result<Vec<Id>, Refusal> {
    let (mut commits, mut seen) = (Vec::new(), HashSet::new());
    for ref_move in moves {
        let tip = objects.peel(parse_id(&ref_move.to)?).await?;
        let graph = Graph::load(objects, tip).await?;
        let strays = objects.strays(ref_move, graph.reach(tip).held).await?;
        commits.extend(graph.fresh.into_iter().rev().chain(strays).filter(|id| seen.insert(*id)));
    }
    Ok(commits)
}

async fn list_files(
    objects: &mut Objects<'_>,
    commits: &[Id],
    files: &mut BTreeSet<String>,
) -> Result<(), Refusal> {
    for &id in commits {
        let trees = own_and_parents(objects, id).await?;
        let changed =
            differences(objects, &trees, MOST_FILES + 1, |_, _, versions| is_original(versions)).await?;
        files.extend(changed.into_iter().map(|(path, _)| path));
        if files.len() > MOST_FILES {
            break;
        }
    }
    Ok(())
}

const MOST_COMMITS: usize = 20;
const MOST_FILES: usize = 100;
const MOST_LOOKUPS: u32 = 100;
