//! Pull requests that a person approved along with the push of their branch.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandbox_state::approvals::{ApprovalRequest, Choice, Proposal};

/// Each lets one pull request open without asking.
#[derive(Default)]
pub struct Pulls(Mutex<Vec<Pull>>);

struct Pull {
    agent: String,
    repository: String,
    branch: String,
    note: String,
    since: Instant,
}

impl Pulls {
    /// Call it once an approved push has taken effect.
    pub fn admit(&self, push: &ApprovalRequest) {
        let proposal = &push.question;
        if let Some(answer) = push.answer.as_ref().filter(|answer| answer.decision == Choice::ApproveWithPull)
            && let Some((repository, branch)) = proposal.repository.clone().zip(proposal.pushed_branch())
        {
            let note = format!("{}, with the push of its branch (request {})", answer.by, push.id);
            let (agent, branch, mut pulls) = (proposal.agent.clone(), branch.to_owned(), self.0.lock());
            pulls.retain(|pull| pull.since.elapsed() < GRANT_LIFETIME);
            pulls.push(Pull { agent, repository, branch, note, since: Instant::now() });
        }
    }

    /// Uses up the approval that covers this write, if one does, and says who gave it.
    pub fn take(&self, proposal: &Proposal) -> Option<String> {
        let mut pulls = self.0.lock();
        let place = pulls.iter().position(|pull| pull.covers(proposal))?;
        Some(pulls.remove(place).note)
    }
}

impl Pull {
    fn covers(&self, proposal: &Proposal) -> bool {
        let owner = self.repository.split('/').next().unwrap_or_default();
        let head = proposal.input["head"].as_str().unwrap_or_default();
        let (head_owner, branch) = head.split_once(':').unwrap_or((owner, head));
        // These would take the branch from a fork, turn an issue into the pull request, or hide a member.
        let is_plain = proposal.input["head_repo"].is_null()
            && proposal.input["issue"].is_null()
            && !proposal.url.contains('?');
        is_plain
            && proposal.covers == [format!("pulls/create in {}", self.repository)]
            && proposal.agent == self.agent
            && head_owner.eq_ignore_ascii_case(owner)
            && branch == self.branch
            && self.since.elapsed() < GRANT_LIFETIME
    }
}

/// A gateway's run may last for months, and no approval outlives a day.
pub(crate) const GRANT_LIFETIME: Duration = Duration::from_hours(24);
