//! Ancestry across the commits of a push and those that GitHub has.

use std::collections::{BTreeSet, HashMap, HashSet};

use sandbox_policies::call::Refusal;

use super::objects::Objects;
use crate::pack::object::Id;

/// The commits that a tip reaches and GitHub does not have yet. All their other ancestors it has.
#[derive(Default)]
pub(super) struct Graph {
    /// Parents come before their children.
    pub(super) fresh: Vec<Id>,
    parents: HashMap<Id, Vec<Id>>,
}

/// What a commit reaches, itself included.
#[derive(Default)]
pub(super) struct Reach {
    fresh: HashSet<Id>,
    /// The first commits on each path that GitHub has.
    pub(super) held: BTreeSet<Id>,
}

impl Graph {
    pub(super) async fn load(objects: &mut Objects<'_>, tip: Id) -> Result<Self, Refusal> {
        let mut graph = Self::default();
        let mut stack = vec![(tip, false)];
        while let Some((id, is_expanded)) = stack.pop() {
            objects.step(1).await?;
            if is_expanded {
                graph.fresh.push(id);
            } else if !graph.parents.contains_key(&id)
                && let Some(commit) = objects.packed(id).await?
            {
                stack.push((id, true));
                stack.extend(commit.parents.iter().map(|&parent| (parent, false)));
                graph.parents.insert(id, commit.parents);
            }
        }
        graph.drop_held(objects).await?;
        Ok(graph)
    }

    /// A pack can repeat any amount of history: git leaves out only what lies behind a tip that it knows.
    /// Mostly it repeats none, which the oldest commit shows. Otherwise we bisect.
    async fn drop_held(&mut self, objects: &mut Objects<'_>) -> Result<(), Refusal> {
        let (mut undecided, mut repeats) = (self.fresh.clone(), false);
        while let Some(&probe) = undecided.get(if repeats { undecided.len() / 2 } else { 0 }) {
            objects.step(undecided.len()).await?;
            let mut decided = HashSet::from([probe]);
            if objects.held(probe).await?.is_some() {
                repeats = true;
                decided = self.reach(probe).fresh;
                self.parents.retain(|id, _| !decided.contains(id));
            } else {
                for id in &undecided {
                    if self.parents[id].iter().any(|parent| decided.contains(parent)) {
                        decided.insert(*id);
                    }
                }
            }
            undecided.retain(|id| !decided.contains(id));
        }
        self.fresh.retain(|id| self.parents.contains_key(id));
        Ok(())
    }

    pub(super) fn reach(&self, from: Id) -> Reach {
        let (mut reach, mut stack) = (Reach::default(), vec![from]);
        while let Some(id) = stack.pop() {
            match self.parents.get(&id) {
                Some(parents) if reach.fresh.insert(id) => stack.extend(parents),
                Some(_) => {}
                None => drop(reach.held.insert(id)),
            }
        }
        reach
    }

    pub(super) async fn reaches(
        &self,
        objects: &mut Objects<'_>,
        descendant: Id,
        ancestor: Id,
    ) -> Result<bool, Refusal> {
        let reach = self.reach(descendant);
        objects.step(reach.fresh.len()).await?;
        if self.parents.contains_key(&ancestor) || reach.held.contains(&ancestor) {
            return Ok(reach.fresh.contains(&ancestor) || reach.held.contains(&ancestor));
        }
        Ok(!reach.held.is_empty() && objects.reaches(reach.held, ancestor).await?)
    }

    /// The common ancestors that no other common ancestor reaches.
    pub(super) async fn merge_bases(
        &self,
        objects: &mut Objects<'_>,
        one: Id,
        other: Id,
    ) -> Result<Vec<Id>, Refusal> {
        let (one, other) = (self.reach(one), self.reach(other));
        objects.step(one.fresh.len() + other.fresh.len() + one.held.len() * other.held.len()).await?;
        let mut candidates: BTreeSet<Id> = one.fresh.intersection(&other.fresh).copied().collect();
        for parent in one.fresh.intersection(&other.fresh).flat_map(|id| &self.parents[id]) {
            candidates.remove(parent);
        }
        for &ours in &one.held {
            for &theirs in &other.held {
                candidates.extend(objects.merge_base(theirs, ours).await?);
            }
        }
        let mut bases = Vec::new();
        'candidates: for &candidate in &candidates {
            for &rival in &candidates {
                if rival != candidate && self.reaches(objects, rival, candidate).await? {
                    continue 'candidates;
                }
            }
            bases.push(candidate);
        }
        Ok(bases)
    }
}
