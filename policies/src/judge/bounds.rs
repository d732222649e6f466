//! `issues` and `max_writes`: they hold a job to its own issue and a few writes.

use std::collections::BTreeMap;

use super::check::{Check, Stop, check_all};
use crate::call::{Action, IssueId, Quota, Reason, Refusal};

impl Check<'_> {
    /// Every issue and pull request that the call writes to must be listed, or be the run's own.
    pub(super) fn require_own_issues(self) -> Result<(), Stop> {
        let Some(listed) = &self.agent.issues else { return Ok(()) };
        let refuse = |what: String| {
            let others =
                self.agent.issue_texts().into_iter().flatten().map(|issue| format!("{issue} and to "));
            let others: String = others.collect();
            let message = format!(
                "{what} This agent may write only to {others}issues and pull requests that it has opened."
            );
            Refusal::new(Reason::Issue, message)
        };
        let written =
            self.call.actions.iter().flat_map(|action| action.issues.iter().map(move |id| (action, id)));
        check_all(written, |(action, id)| {
            let (repository, number) = match (self.facts.locate(&action.place)?, id) {
                (None, _) | (_, IssueId::Unnamed) => {
                    return Err(refuse("This call can change issues that it does not name.".into()).into());
                }
                (Some(repository), IssueId::Number(number)) => (repository, *number),
                (Some(repository), id) => self.facts.issue(repository, *id)?,
            };
            if listed.iter().any(|issue| issue.covers(repository, number))
                || self.facts.trail.opened.contains(&(repository.clone(), number))
            {
                return Ok(());
            }
            let name = format!("{repository}#{number}");
            Err(refuse(format!("This would write to {name}.")).with_flag("--issue", name).into())
        })
    }

    /// The entries of `max_writes` that these writes draw on, if they fit.
    pub(super) fn quotas(self, writes: &[&Action]) -> Result<Vec<Quota>, Stop> {
        let mut counts = BTreeMap::new();
        for action in writes {
            // An update that only closes is listed as the closing alone.
            let whole = action.part_of.filter(|whole| writes.iter().all(|it| it.operation != Some(*whole)));
            for operation in action.operation.into_iter().chain(whole) {
                *counts.entry(operation).or_default() += 1;
            }
        }
        let quota = |(operation, count)| {
            Some(Quota { operation, count, most: *self.agent.max_writes.get(&operation)? })
        };
        let fits = |quota: Quota| {
            quota
                .require_room(self.facts.trail.writes.get(&quota.operation).copied().unwrap_or(0))
                .map(|()| quota)
        };
        Ok(counts.into_iter().filter_map(quota).map(fits).collect::<Result<_, _>>()?)
    }
}
