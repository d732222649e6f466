//! The parts of reading a write that need to know what GitHub holds now.

use sandbox_policies::call::{Action, Body, Call, Facts, Place, Refusal, is_object_id};
use sandbox_policies::judge::{Stop, screen};
use sandbox_policies::{Agent, HiddenText, InForce, Operation};

use super::{Input, hidden, scan};
use crate::{Api, Session};

pub(crate) async fn prepare(
    session: &Session,
    policy: &InForce,
    call: &mut Call,
    facts: &mut Facts,
    api: Api<'_>,
) -> Result<(), Refusal> {
    loop {
        match screen(policy, call, facts) {
            Ok(()) => break,
            Err(Stop::Refuse(refusal)) => return Err(refusal),
            Err(Stop::Need(needs)) => {
                for need in needs {
                    let fact = session.resolve(policy, call, &need, api).await?;
                    facts.insert(need, fact);
                }
            }
        }
    }
    let Some(first) = call.actions.first() else { return Ok(()) };
    let (Some(operation), Some(input)) = (first.part_of.or(first.operation), call.notes.get_mut::<Input>())
    else {
        return Ok(());
    };
    let repository = facts.locate(&first.place).ok().flatten();
    let path = call.path.as_deref().unwrap_or_default();

    // GitHub writes the file only if `sha` is what it holds now.
    if let (WRITE_FILE, Some(repository), false) = (operation, repository, call.secrets.is_empty())
        && let Some(id) = input.body["sha"].as_str().filter(|id| is_object_id(id))
        && let Some(blob) = api.find(&format!("/repos/{repository}/git/blobs/{id}")).await?
        && let Some((old, new)) =
            scan::decode_base64(&blob["content"]).zip(scan::file_content(operation, &input.body)?)
    {
        call.secrets.retain(|finding| !finding.place.starts_with(super::FILE));
        call.secrets.extend(session.scanner.scan_edit(&new, &old, super::FILE));
    }

    let restores = EDITS.contains(&operation.name())
        && input.body["body"].is_string()
        && policy.agents().any(|agent| agent.hidden_text == HiddenText::Strip);
    // A pull request can be closed as an issue, too.
    let minds_pulls = |agent: &Agent| {
        agent.rules.denial(Some(CLOSE_PULL), repository).is_some() || agent.approval.names(CLOSE_PULL)
    };
    let may_close_pull = call.actions.iter().any(|action| action.operation == Some(CLOSE_ISSUE))
        && policy.agents().any(minds_pulls);
    if !restores && !may_close_pull {
        return Ok(());
    }
    let Some(current) = api.find(path).await? else { return Ok(()) };
    if let (true, Some(original), Some(edited)) =
        (restores, current["body"].as_str(), input.body["body"].as_str())
    {
        let restored = hidden::restore(original, edited);
        if restored != edited {
            input.body["body"] = restored.into_owned().into();
            call.request.body = Body::from(&input.body);
        }
    }
    if let Some(repository) = repository.filter(|_| may_close_pull && !current["pull_request"].is_null()) {
        let whole = if policy.current.rules.names(CLOSE_ISSUE) { CLOSE_ISSUE } else { operation };
        call.actions.push(Action::new(whole, Place::Repository(repository.clone())).implying(CLOSE_PULL));
    }
    Ok(())
}

const WRITE_FILE: Operation = Operation::named("repos/create-or-update-file-contents");
const CLOSE_ISSUE: Operation = Operation::named("issues/close");
const CLOSE_PULL: Operation = Operation::named("pulls/close");

/// The writes that replace a body which a GET of the same path returns.
const EDITS: [&str; 8] = [
    "gists/update-comment",
    "issues/update",
    "issues/update-comment",
    "pulls/update",
    "pulls/update-review",
    "pulls/update-review-comment",
    "repos/update-commit-comment",
    "repos/update-release",
];
