//! Secrets, branches and protected files: the limits that hold whoever approves.

use http::Method;
use serde_json::{Map, Value};

use super::check::{Check, Stop, check_all, list, nothing_to_admit};
use super::rules::FORCE_PUSH;
use crate::call::{
    Action, Body, Effect, Finding, Pin, Place, Reason, RefMove, RefName, Refusal, Request, Tip,
};
use crate::{Operation, Repository, RuleMatch, Secrets};

/// What the guardrails attach to a call that they let through.
#[derive(Default)]
pub(super) struct Terms {
    /// Operations that follow from the effects, such as a force push.
    pub(super) implied: Vec<Action>,
    pub(super) serialised_on: Vec<Repository>,
    pins: Vec<(&'static str, String)>,
}

impl Check<'_> {
    pub(super) fn guard(self) -> Result<Terms, Stop> {
        self.require_no_secret(&self.call.secrets)?;
        let mut terms = Terms::default();
        check_all(&self.call.actions, |action| {
            check_all(&action.effects, |effect| self.guard_effect(action, effect, &mut terms))
        })?;
        terms.serialised_on.sort();
        terms.serialised_on.dedup();
        Ok(terms)
    }

    fn guard_effect(self, action: &Action, effect: &Effect, terms: &mut Terms) -> Result<(), Stop> {
        let repository = || -> Result<&Repository, Stop> {
            Ok(self.facts.locate(&action.place)?.ok_or_else(nothing_to_admit)?)
        };
        match effect {
            Effect::Point { name, from, to } => {
                self.require_writable(name)?;
                let is_tag = name.as_branch().is_none();
                if is_tag {
                    self.imply(Action::new(PUSH_TAG, action.place.clone()), terms)?;
                }
                let is_forced = match from {
                    Tip::Absent => false,
                    Tip::Forced => true,
                    _ if is_tag => true,
                    Tip::Behind => false,
                    Tip::At(_) => !self.facts.history(ref_move(repository()?, name, from, to))?.fast_forward,
                };
                if is_forced {
                    self.imply(Action::new(FORCE_PUSH, action.place.clone()), terms)?;
                }
                self.require_clean_history(ref_move(repository()?, name, from, to))
            }
            Effect::Delete(name) => {
                self.require_writable(name)?;
                match name.as_branch() {
                    Some(_) => self.imply(action.implying(DELETE_BRANCH), terms),
                    None => self.imply(Action::new(PUSH_TAG, action.place.clone()), terms),
                }
            }
            Effect::Commit { branch, paths } => {
                self.require_branch(branch.as_branch().unwrap_or_default())?;
                let is_protected = |path: &&String| self.agent.protected_files.covers(path);
                Ok(self.require_none_protected(paths.iter().filter(is_protected))?)
            }
            Effect::Bring { name, revision, pin } => {
                self.require_writable(name)?;
                if name.as_branch().is_none() {
                    self.imply(action.implying(PUSH_TAG), terms)?;
                }
                let commit = self.facts.commit(repository()?, revision)?;
                terms.pin(pin, commit)?;
                self.require_clean_history(ref_move(repository()?, name, &Tip::Behind, commit))
            }
            Effect::Merge { pull, pin } => {
                let repository = repository()?;
                let pull = self.facts.pull_request(repository, *pull)?;
                self.require_branch(&pull.base)?;
                if pull.is_stacked {
                    self.guard_effect(action, &Effect::AnyBranch, terms)?;
                    self.guard_effect(action, &Effect::AnyFile, terms)?;
                }
                terms.pin(pin, &pull.head_commit)?;
                terms.serialised_on.push(repository.clone());
                let base = RefName::branch(&pull.base)?;
                self.require_clean_history(ref_move(repository, &base, &Tip::Behind, &pull.head_commit))
            }
            Effect::UpdateBranch { pull, pin } => {
                let pull = self.facts.pull_request(repository()?, *pull)?;
                let gone =
                    || Refusal::new(Reason::FactUnavailable, "The pull request's head repository is gone.");
                self.require_within(
                    action,
                    &Place::Repository(pull.head_repository.clone().ok_or_else(gone)?),
                )?;
                self.require_branch(&pull.head)?;
                Ok(terms.pin(pin, &pull.head_commit)?)
            }
            Effect::Retarget { pull, base } => {
                let repository = repository()?;
                terms.serialised_on.push(repository.clone());
                // While a merge is pending, a new base is a merge into it. GitHub does not say whether an
                // asynchronous one is, so it is enough that the agent could have started one.
                let path = format!("/repos/{repository}/pulls/{pull}/merge-async");
                let merging =
                    self.agent.rules.decide(&Method::PUT, Some(&path), Some(MERGE_ASYNC), Some(repository));
                if matches!(merging, RuleMatch::Admit(_))
                    || self.facts.pull_request(repository, *pull)?.merges_automatically
                {
                    self.require_writable(base)?;
                }
                Ok(())
            }
            Effect::AnyBranch
                if self.agent.branches.patterns().iter().any(|glob| glob == "*" || glob == "**") =>
            {
                Ok(())
            }
            Effect::AnyBranch => {
                let message =
                    format!("This call can change branches that it does not name. {}", self.writable());
                Err(Refusal::new(Reason::Branch, message).with_flag("--branch", "*").into())
            }
            Effect::AnyFile if self.agent.protected_files.patterns().is_empty() => Ok(()),
            Effect::AnyFile => {
                let message =
                    format!("This call can write files that it does not show. {}", self.protected());
                Err(Refusal::new(Reason::ProtectedFile, message).into())
            }
            // Checked with the action's own place.
            Effect::Reach(_) => Ok(()),
        }
    }

    fn imply(self, action: Action, terms: &mut Terms) -> Result<(), Stop> {
        let mut admitted = self.admit_action(&action);
        if let Err(Stop::Refuse(refusal)) = &mut admitted {
            refusal.details.get_or_insert_default().implied = action.operation;
        }
        admitted?;
        terms.implied.push(action);
        Ok(())
    }

    /// Tags have an operation of their own in place of a list.
    fn require_writable(self, name: &RefName) -> Result<(), Refusal> {
        name.as_branch().map_or(Ok(()), |branch| self.require_branch(branch))
    }

    fn require_branch(self, branch: &str) -> Result<(), Refusal> {
        if !branch.is_empty() && self.agent.may_write_branch(branch) {
            return Ok(());
        }
        let message =
            format!("This would change the branch {branch:?}, which is not writable. {}", self.writable());
        Err(Refusal::new(Reason::Branch, message).with_flag("--branch", branch))
    }

    fn require_clean_history(self, ref_move: RefMove) -> Result<(), Stop> {
        let history = self.facts.history(ref_move)?;
        self.require_none_protected(&history.protected)?;
        Ok(self.require_no_secret(&history.secrets)?)
    }

    fn require_none_protected<'a>(self, paths: impl IntoIterator<Item = &'a String>) -> Result<(), Refusal> {
        let Some(path) = paths.into_iter().next() else { return Ok(()) };
        let message = format!(
            "This would change the protected file {path:?}. {} Leave them as they are, in every commit.",
            self.protected()
        );
        Err(Refusal::new(Reason::ProtectedFile, message))
    }

    fn require_no_secret(self, findings: &[Finding]) -> Result<(), Refusal> {
        let is_blocked =
            |finding: &&Finding| finding.is_real_credential || self.agent.secrets == Secrets::Block;
        let Some(Finding { kind, place, .. }) = findings.iter().find(is_blocked) else { return Ok(()) };
        let message = format!("This would send {kind} to GitHub, in {place}. Take it out and try again.");
        Err(Refusal::new(Reason::Secret, message))
    }

    fn writable(self) -> String {
        match self.agent.branches.patterns() {
            [] => "This agent may write to no branch.".to_owned(),
            globs => format!("This agent may write only to branches that match: {}.", list(globs)),
        }
    }

    fn protected(self) -> String {
        format!("Protected files are: {}.", list(self.agent.protected_files.patterns()))
    }
}

impl Terms {
    fn pin(&mut self, pin: &Pin, commit: &str) -> Result<(), Refusal> {
        match pin {
            Pin::Member(member) => self.pins.push((member, commit.to_owned())),
            Pin::None => {}
            Pin::Given(given) if given.eq_ignore_ascii_case(commit) => {}
            Pin::Given(given) => {
                let message =
                    format!("The head is at {commit}, not at {given:?}. Look at it again, then retry.");
                return Err(Refusal::new(Reason::Branch, message));
            }
        }
        Ok(())
    }

    /// The request with the checked commits written into its body, if there are any.
    pub(super) fn pinned(&self, request: &Request) -> Result<Option<Request>, Refusal> {
        if self.pins.is_empty() {
            return Ok(None);
        }
        let mut members = match request.body.in_memory() {
            Some([] | b"null") => Some(Map::new()),
            bytes => bytes.and_then(|bytes| serde_json::from_slice(bytes).ok()),
        }
        .ok_or_else(|| Refusal::malformed("The body must be a JSON object."))?;
        members
            .extend(self.pins.iter().map(|(member, commit)| ((*member).to_owned(), commit.as_str().into())));
        let mut pinned = Request { body: Body::from(&Value::Object(members)), ..request.clone() };
        pinned.headers.insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        Ok(Some(pinned))
    }
}

fn ref_move(repository: &Repository, name: &RefName, from: &Tip, to: &str) -> RefMove {
    RefMove { repository: repository.clone(), name: name.clone(), from: from.clone(), to: to.to_owned() }
}

const MERGE_ASYNC: Operation = Operation::named("pulls/merge-async");
const PUSH_TAG: Operation = Operation::named("git/push-tag");
const DELETE_BRANCH: Operation = Operation::named("git/delete-branch");
