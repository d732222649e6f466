//! Settings that are valid, but cannot do what their author meant.

use super::rule::{List, Target};
use super::{Agent, Graphql};
use crate::{Operation, wildcards};

impl Agent {
    /// What to say when a run starts. It is quick with any number of rules.
    pub fn warnings(&self) -> Vec<String> {
        const PUSH: Operation = Operation::named("git/push");
        let mut warnings = Vec::new();
        if self.rules.names(PUSH) && !self.branches.is_bounded() {
            warnings.push(
                "pushing is admitted, but no branch is writable: add `branches`, or --branch 'agent/*'"
                    .into(),
            );
        }
        warnings
    }

    /// The rules that can never match, each with its place and the reason.
    pub fn dead_rules(&self) -> Vec<String> {
        let lists = [List::Allow, List::Deny].into_iter();
        let rules = lists.flat_map(|list| self.rules.written(list).iter().map(move |rule| (list, rule)));
        let explain = |(list, (rule, target)): (List, &(super::Rule, Target))| {
            Some(format!(
                "{}: `{}` can never match: {}",
                rule.origin(),
                rule.text(),
                self.why_dead(list, target)?
            ))
        };
        rules.filter_map(explain).collect()
    }

    fn why_dead(&self, list: List, target: &Target) -> Option<String> {
        let mut reach = target.reach();
        if let Target::Path { segments, .. } = target {
            if segments.first().is_some_and(|first| first == "graphql") {
                return Some("path rules do not govern GraphQL; see the setting `graphql`".into());
            }
            if let [repos, owner, name, ..] = &segments[..] {
                let wanted = format!("{owner}/{name}");
                let is_met = |known: &String| {
                    wildcards::matches(&wanted, known) || known.contains('*') && wanted.contains('*')
                };
                let is_outside =
                    !self.readable.contains(&wanted) && !self.readable.patterns().iter().any(is_met);
                if list == List::Allow
                    && repos == "repos"
                    && owner != "**"
                    && self.readable.is_bounded()
                    && is_outside
                {
                    return Some(format!("{wanted} is outside `repos`"));
                }
            }
            if reach.is_empty() {
                return Some("no operation of GitHub's API has this method and path".into());
            }
        }
        if list == List::Deny {
            return None;
        }
        if let Target::OperationIn(_, repository) = target
            && !self.covers(repository)
        {
            return Some(format!("{repository} is outside `repos`"));
        }
        let is_named = matches!(target, Target::Operation(_) | Target::OperationIn(..));
        let is_group = matches!(target, Target::Group(_));
        let obstacles: [(&dyn Fn(Operation) -> bool, &str); 5] = [
            (&Operation::mints_credential, "hands out a credential, which is always refused"),
            (&|it| is_group && it.is_write(), "writes, and a name with `*` admits only reads"),
            (&|it| !is_named && it.is_sensitive(), "is sensitive, so only its exact name admits it"),
            (&|it| self.rules.denies_everywhere(it), "is denied"),
            (&|it| self.graphql == Graphql::Block && needs_graphql(it), "needs `graphql = \"scoped\"`"),
        ];
        obstacles.into_iter().find_map(|(applies, why)| {
            let example = *reach.first()?;
            reach.retain(|operation| !applies(*operation));
            reach.is_empty().then(|| format!("{example} {why}"))
        })
    }
}

fn needs_graphql(operation: Operation) -> bool {
    let name = operation.name();
    operation.path().is_none()
        && !name.starts_with("git/")
        && !name.ends_with("/close")
        && name != "pulls/approve"
}
