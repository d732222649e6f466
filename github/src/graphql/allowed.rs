//! The allow-list and the schema. Neither is parsed before the first scoped document.

use std::collections::HashMap;
use std::sync::LazyLock;

use apollo_compiler::Schema;
use sandbox_policies::Operation;

use crate::base::markdown::Format;

/// What the allow-list says of one field.
#[derive(Debug)]
pub(super) struct Rule {
    /// The rules must admit one of these. With none, the field is free.
    pub(super) operations: Vec<Operation>,
    /// Whether it can lead into another repository.
    pub(super) leaves: bool,
    /// How the page shows it, if it is prose.
    pub(super) prose: Option<Format>,
    /// The type that has it.
    pub(super) parent: &'static str,
    /// Whether it is answered with an empty list, and never asked of GitHub.
    pub(super) is_empty: bool,
}

impl Rule {
    /// Whether it is prose that anyone could have written.
    pub(super) fn has_author(&self) -> bool {
        self.prose.is_some() && rule(self.parent, "authorAssociation").is_some()
    }
}

#[derive(Default)]
struct Listed {
    by_id: Option<Operation>,
    fields: HashMap<&'static str, Rule>,
}

pub(super) fn schema() -> &'static Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        Schema::parse(include_str!("../../data/schema.graphql"), "schema.graphql").expect("a test parses it")
    });
    &SCHEMA
}

/// The rule for a field of a type, or for a member of an input.
pub(super) fn rule(parent: &str, field: &str) -> Option<&'static Rule> {
    static FREE: Rule =
        Rule { operations: Vec::new(), leaves: false, prose: None, parent: "", is_empty: false };
    if field == "__typename" || parent.starts_with("__") {
        return Some(&FREE);
    }
    let family = || LIST.get(*FAMILIES.iter().find(|family| parent.ends_with(&family[1..]))?);
    match LIST.get(parent) {
        Some(own) if field != "clientMutationId" => own.fields.get(field),
        _ => family()?.fields.get(field),
    }
}

/// The operation that reads an object of this type by its id.
pub(super) fn by_id(type_name: &str) -> Option<Operation> {
    LIST.get(type_name)?.by_id
}

/// Whether a type only wraps the objects of a list.
pub(super) fn is_wrapper(type_name: &str) -> bool {
    type_name.ends_with("Connection") || type_name.ends_with("Edge")
}

static LIST: LazyLock<HashMap<&str, Listed>> = LazyLock::new(|| {
    let mut types: Vec<(&str, Listed)> = Vec::new();
    for line in include_str!("../../data/graphql.txt").lines().filter(|line| !line.starts_with('#')) {
        let (Some((access, fields)), Some((parent, listed))) =
            (line.trim().split_once(':'), types.last_mut())
        else {
            let mut words = line.split_whitespace();
            let (name, by_id) = (words.next(), words.next().map(Operation::named));
            types.extend(name.map(|name| (name, Listed { by_id, ..Listed::default() })));
            continue;
        };
        for field in fields.split_whitespace() {
            let operations =
                access.split('|').filter(|name| name.contains('/')).map(Operation::named).collect();
            let prose = field.strip_suffix('~').map(|name| match name {
                "body" | "description" | "viewerMergeBodyText" => Format::Markdown,
                _ => Format::Plain,
            });
            let rule =
                Rule { operations, leaves: field.ends_with('>'), prose, parent, is_empty: access == "empty" };
            listed.fields.insert(field.trim_end_matches(['>', '~']), rule);
        }
    }
    types.into_iter().collect()
});

const FAMILIES: [&str; 4] = ["*Connection", "*Edge", "*Input", "*Payload"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_has_every_listed_field_and_only_mutations_write() {
        for (name, listed) in LIST.iter().filter(|(name, _)| !name.starts_with('*')) {
            for (field, rule) in &listed.fields {
                let is_member =
                    schema().get_input_object(name).is_some_and(|it| it.fields.contains_key(*field));
                assert!(is_member || schema().type_field(name, field).is_ok(), "{name}.{field}");
                assert!(
                    rule.operations
                        .iter()
                        .all(|it| it.is_write() == (*name == "Mutation") && !it.is_sensitive())
                );
            }
        }
    }

    /// A new field of one of these types must be marked with `>`, or be known to stay at home.
    #[test]
    fn every_way_to_another_repository_is_marked() {
        let stay = [
            "repository",
            "baseRepository",
            "issue",
            "issues",
            "pullRequest",
            "pullRequests",
            "nodes",
            "node",
        ];
        let also = [
            "baseRef",
            "defaultBranchRef",
            "ref",
            "refs",
            "discussion",
            "discussions",
            "subIssue",
            "blockingIssue",
        ];
        for (name, object) in schema().types.iter().filter_map(|(name, it)| Some((name, it.as_object()?))) {
            for (field, definition) in &object.fields {
                let target = definition.ty.inner_named_type().trim_end_matches("Connection");
                if ["Repository", "Issue", "PullRequest", "Ref", "Discussion"].contains(&target) {
                    let stays = stay.contains(&field.as_str()) || also.contains(&field.as_str());
                    assert!(stays || rule(name, field).unwrap().leaves, "{name}.{field}");
                }
            }
        }
    }
}
