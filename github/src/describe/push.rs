//! The effect of a push, or of a write to Git LFS.

use sandbox_common::text::{count, shorten};
use serde_json::{Value, json};

use super::draft::Draft;
use crate::git::{Command, Push};
use crate::history::{Sources, summarise};
use crate::stage::refs;

/// Gives the title and the input.
pub(super) fn lfs(draft: &mut Draft<'_>, input: &Value) -> (String, Value) {
    let repository = draft.repository().unwrap_or_default();
    draft.details.json("", input);
    let title = match input["objects"].as_array() {
        Some(files) => format!("Upload {} to {repository}", count(files.len() as u64, "LFS file")),
        None => format!("Change an LFS lock in {repository}"),
    };
    (title, input.clone())
}

/// Gives the title and the input.
pub(super) async fn push(draft: &mut Draft<'_>, push: &Push, sources: Sources<'_>) -> (String, Value) {
    let (repository, commands) = (draft.repository().unwrap_or_default(), &push.commands[..]);
    let moves = draft.call.repository(draft.facts).map(|it| push.moves(it)).unwrap_or_default();
    commands.iter().for_each(|command| draft.details.push(&in_words(command)));
    let mut input = json!({ "refs": refs(push) });
    match summarise(sources, &moves).await {
        Ok(summary) => {
            let commits: Vec<_> =
                summary.commits.iter().map(|(id, subject)| format!("{id:.10} {subject}")).collect();
            let heading = count(summary.commit_count as u64, "new commit");
            list(draft, &heading, &commits, summary.commit_count > commits.len());
            list(draft, "changed files", &summary.files, summary.has_more_files);
            (input["commits"], input["files"]) = (commits.into(), summary.files.into());
        }
        Err(refusal) => draft.details.omit(&format!("its commits and files. {refusal}")),
    }
    let title = match commands {
        [Command { name, new: None, .. }] => {
            format!("Delete {} in {repository}", shorten(name.short(), 200))
        }
        [only] => format!("Push {} to {repository}", shorten(only.name.short(), 200)),
        all => format!("Push {} refs to {repository}", all.len()),
    };
    (title, input)
}

fn list(draft: &mut Draft<'_>, heading: &str, items: &[String], has_more: bool) {
    if !items.is_empty() || has_more {
        draft.details.push(&format!("{heading}:"));
    }
    items.iter().for_each(|item| draft.details.push(&format!("  {item}")));
    if has_more {
        draft.details.omit("the rest of this list");
    }
}

fn in_words(Command { name, old, new }: &Command) -> String {
    match (old, new) {
        (_, None) => format!("deletes {name}"),
        (None, Some(new)) => format!("creates {name} at {new:.10}"),
        (Some(old), Some(new)) => format!("moves {name} from {old:.10} to {new:.10}"),
    }
}
