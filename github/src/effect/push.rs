//! The effect of a push, or of a write to Git LFS.

use sandbox_common::text::{count, shorten};
use sandbox_policies::call::Call;
use serde_json::{Value, json};

use super::{Draft, NOT_SHOWN};
use crate::git::{self, Command};
use crate::history::summarise;

impl Draft<'_> {
    /// Gives the title and the input.
    pub(super) async fn push(&mut self) -> (String, Value) {
        let repository = self.repository().unwrap_or_default();
        let Some(commands) = git::commands(self.call) else {
            let input = git::lfs_input(self.call).cloned().unwrap_or_default();
            self.details.json("", &input);
            return match input["objects"].as_array() {
                Some(files) => {
                    (format!("Upload {} to {repository}", count(files.len() as u64, "LFS file")), input)
                }
                None => (format!("Change an LFS lock in {repository}"), input),
            };
        };
        commands.iter().for_each(|command| self.details.push(&in_words(command)));
        let mut input = json!({ "refs": refs(commands) });
        match summarise(self.session, self.call, self.api).await {
            Ok(summary) => {
                let commits: Vec<_> =
                    summary.commits.iter().map(|(id, subject)| format!("{id:.10} {subject}")).collect();
                let heading = count(summary.commit_count as u64, "new commit");
                self.list(&heading, &commits, summary.commit_count > commits.len());
                self.list("changed files", &summary.files, summary.has_more_files);
                (input["commits"], input["files"]) = (commits.into(), summary.files.into());
            }
            Err(refusal) => self.details.push(&format!("{NOT_SHOWN}: its commits and files. {refusal}")),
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

    fn list(&mut self, heading: &str, items: &[String], has_more: bool) {
        if !items.is_empty() || has_more {
            self.details.push(&format!("{heading}:"));
        }
        items.iter().for_each(|item| self.details.push(&format!("  {item}")));
        if has_more {
            self.details.push(&format!("{NOT_SHOWN}: the rest of this list"));
        }
    }
}

/// A push's ref commands as text, or `None` if the call is no push.
pub(super) fn commands(call: &Call) -> Option<String> {
    git::commands(call).map(|commands| refs(commands).to_string())
}

fn refs(commands: &[Command]) -> Value {
    commands.iter().map(|it| json!({ "ref": it.name.as_str(), "old": it.old, "new": it.new })).collect()
}

fn in_words(Command { name, old, new }: &Command) -> String {
    match (old, new) {
        (_, None) => format!("deletes {name}"),
        (None, Some(new)) => format!("creates {name} at {new:.10}"),
        (Some(old), Some(new)) => format!("moves {name} from {old:.10} to {new:.10}"),
    }
}
