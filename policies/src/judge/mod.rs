//! The one judge: a pure function from a policy, a call and some facts to a verdict.
//!
//! The order is fixed. Rules and `repos` come first, so that nothing is looked up for a call that has no
//! business there; then issues, secrets, branches and files; and only then is anyone asked.

mod alerts;
mod bounds;
mod check;
mod connection;
mod guardrails;
mod hosts;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;

pub use alerts::Alert;
pub use check::Stop;
pub use connection::{ConnectionPermit, judge_connection};
pub use hosts::{HostPermit, HostRequest, HostVerdict, judge_host};
pub use verdict::{Approval, Ask, Permit, Question, Verdict};

use crate::call::{Action, Call, Facts, Protocol, Reason, Refusal};
use crate::{ApprovalMode, InForce, Repository};
use check::{Check, nothing_to_admit};
use guardrails::Terms;
use rules::Grounds;

/// Judges a call. On [`Verdict::Need`], add the answers to `facts` and judge again; on [`Verdict::Ask`],
/// get an approval and judge again with fresh facts.
pub fn judge(policy: &InForce, call: &Arc<Call>, facts: &Facts, approval: Option<&Approval>) -> Verdict {
    match decide(policy, call, facts, approval) {
        Ok(verdict) => verdict,
        Err(Stop::Refuse(refusal)) => Verdict::Refuse(refusal),
        Err(Stop::Need(needs)) => Verdict::Need(needs),
    }
}

/// The first step of judging alone: do the rules and `repos` admit the call? It grants nothing, and serves
/// to spare GitHub the look-ups for a call that would be refused anyway.
pub fn screen(policy: &InForce, call: &Call, facts: &Facts) -> Result<(), Stop> {
    policy.agents().try_for_each(|agent| {
        let check = Check { agent, call, facts };
        check.answer_for(check.admit()).map(drop)
    })
}

fn decide(
    policy: &InForce,
    call: &Arc<Call>,
    facts: &Facts,
    approval: Option<&Approval>,
) -> Result<Verdict, Stop> {
    let checks = || policy.agents().map(|agent| Check { agent, call, facts });

    let mut grounds: Option<Grounds> = None;
    for check in checks() {
        let found = check.answer_for(check.admit())?;
        if let (Some(own), Some(_)) = (&grounds, &check.agent.ceiling) {
            check.answer_for(check.agree(own, &found))?;
            continue;
        }
        if grounds.is_none() || matches!(found, Grounds::PublicRead) {
            grounds = Some(found);
        }
    }
    let grounds = grounds.ok_or_else(nothing_to_admit)?;

    let mut terms = Terms::default();
    for check in checks() {
        check.answer_for(check.require_own_issues())?;
        terms = check.answer_for(check.guard())?;
    }

    let writes: Vec<_> = call.actions.iter().chain(&terms.implied).filter(|action| action.is_write).collect();
    let mut quotas = Vec::new();
    for check in checks() {
        quotas.extend(check.answer_for(check.quotas(&writes))?);
    }
    let alerts = if writes.is_empty() { Vec::new() } else { alerts::find(policy, call, facts)? };
    let mut questions = Vec::new();
    for check in checks() {
        for action in &writes {
            check.add_question(action, !alerts.is_empty(), &mut questions)?;
        }
    }
    let must_ask = !questions.is_empty();
    let request = terms.pinned(&call.request)?;
    if let (Some(mode), None) = (questions.iter().map(|question| question.mode).max(), approval) {
        return Ok(Verdict::Ask(Ask { mode, questions, alerts }));
    }

    Ok(Verdict::Permit(Permit {
        call: Arc::clone(call),
        pinned: request.map(Box::new),
        carries_token: matches!(grounds, Grounds::Rule(_)) && call.protocol != Protocol::Signed,
        grounds,
        repository: call.repository(facts).cloned(),
        approval: approval.filter(|_| must_ask).cloned(),
        serialised_on: terms.serialised_on,
        implied: terms.implied,
        quotas,
    }))
}

impl Check<'_> {
    /// Under a ceiling, a refusal is the ceiling's.
    fn answer_for<T>(self, step: Result<T, Stop>) -> Result<T, Stop> {
        step.map_err(|stop| match stop {
            Stop::Refuse(refusal) => self.agent.refuses(refusal).into(),
            need => need,
        })
    }

    /// Whether a ceiling that admits the call as `found` also admits it as the agent's policy does.
    fn agree(self, own: &Grounds, found: &Grounds) -> Result<(), Stop> {
        let message = match (own, found) {
            (Grounds::Rule(_), Grounds::PublicRead) => "The token may not be used for this call.",
            (Grounds::PublicRead, _) if !self.agent.public_reads => "`public_reads` is off.",
            _ => return Ok(()),
        };
        Err(Refusal::new(Reason::Repository, message).into())
    }

    /// Notes that `action` needs an approval, if it does.
    fn add_question(
        self,
        action: &Action,
        always_asks: bool,
        questions: &mut Vec<Question>,
    ) -> Result<(), Stop> {
        let own = action.operation.ok_or_else(nothing_to_admit)?;
        let operation = action.part_of.filter(|_| !self.agent.approval.names(own)).unwrap_or(own);
        let repository: Option<&Repository> = self.facts.locate(&action.place)?;
        let mode = if always_asks {
            ApprovalMode::Ask
        } else {
            self.agent.approval.mode(operation, repository, action.does_more)
        };
        if mode == ApprovalMode::Skip {
            return Ok(());
        }
        let is_same =
            |asked: &&mut Question| asked.operation == operation && asked.repository.as_ref() == repository;
        match questions.iter_mut().find(is_same) {
            Some(asked) => asked.mode = asked.mode.max(mode),
            None => {
                questions.push(Question { operation, repository: repository.cloned(), mode, always_asks })
            }
        }
        Ok(())
    }
}
