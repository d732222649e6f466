//! Which commits the existing branches reach.

use std::collections::{BTreeSet, HashSet};

use sandbox_policies::call::{RefMove, Refusal, Tip};

use super::objects::{Objects, garbled, id_in};
use crate::pack::object::Id;

/// The tips of a repository's branches, as they are now.
#[derive(Default)]
pub(super) struct Branches {
    tips: HashSet<Id>,
    /// The tips that are compared with a commit: the moved branch's, the default branch's, then others.
    likely: Vec<Id>,
    default: Option<Id>,
}

impl Branches {
    /// The commits behind `starts`, all of which GitHub has, that no branch is known to reach, each before
    /// its parents. Such commits come from the git data calls, from forks and from deleted branches.
    pub(super) async fn strays(
        &mut self,
        objects: &mut Objects<'_>,
        ref_move: &RefMove,
        mut starts: BTreeSet<Id>,
    ) -> Result<Vec<Id>, Refusal> {
        // GitHub refuses the move unless the branch is there.
        if let (Some(_), Tip::At(old)) = (ref_move.name.as_branch(), &ref_move.from) {
            starts.retain(|id| Some(*id) != Id::parse(old));
        }
        if !starts.is_empty() {
            self.load(objects, ref_move, &starts).await?;
        }
        let (mut strays, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<_> = starts.into_iter().collect();
        while let Some(mut id) = stack.pop() {
            if self.tips.contains(&id) || seen.contains(&id) {
                continue;
            }
            let fork = match self.default {
                Some(default) => objects.fork(default, id).await?,
                None => None,
            };
            if fork.is_none_or(|fork| fork.ahead > FEW) && self.reach(objects, id).await? {
                continue;
            }
            // Along a line of single parents, the merge base stays the same.
            while fork.is_none_or(|fork| fork.base != id) && !self.tips.contains(&id) && seen.insert(id) {
                strays.push(id);
                match &objects.commit(id).await?.parents[..] {
                    [parent] => id = *parent,
                    parents => stack.extend(parents),
                }
            }
        }
        Ok(strays)
    }

    /// Whether a branch reaches the commit. Past the likely ones, a branch counts only for its own tip.
    pub(super) async fn reach(&self, objects: &mut Objects<'_>, id: Id) -> Result<bool, Refusal> {
        for &tip in &self.likely {
            if objects.reaches(tip, id).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn load(
        &mut self,
        objects: &mut Objects<'_>,
        ref_move: &RefMove,
        starts: &BTreeSet<Id>,
    ) -> Result<(), Refusal> {
        let Some(listing) = objects.find_once("/git/matching-refs/heads").await? else { return Ok(()) };
        let mut branches = Vec::new();
        for found in listing.as_array().ok_or_else(garbled)? {
            if let Some(name) = found["ref"].as_str().and_then(|name| name.strip_prefix("refs/heads/")) {
                branches.push((name, id_in(&found["object"])?));
            }
        }
        self.tips = branches.iter().map(|&(_, tip)| tip).collect();
        if starts.iter().all(|id| self.tips.contains(id)) {
            return Ok(());
        }
        let repository = objects.find_once("").await?.unwrap_or_default();
        let default = repository["default_branch"].as_str();
        self.default = branches.iter().find(|(name, _)| Some(*name) == default).map(|&(_, tip)| tip);
        // Branches that others start from tend to have short names.
        branches.sort_by_key(|&(name, _)| {
            (Some(name) != ref_move.name.as_branch(), Some(name) != default, name.len())
        });
        self.likely = branches.iter().take(MOST_COMPARED).map(|&(_, tip)| tip).collect();
        Ok(())
    }
}

/// With more commits than this ahead of the default branch, asking about other branches is the shorter way.
const FEW: u64 = 8;
const MOST_COMPARED: usize = 30;
