//! What a GraphQL reply may tell the agent.

use std::collections::HashMap;

use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{HiddenText, InForce, Repository};
use serde_json::{Map, Value};

use super::document::{Document, Field};
use super::nodes;
use crate::rest::hidden;

/// Leaves in `data` only what the document asked for and the agent may read.
pub(super) fn confine(policy: &InForce, document: &Document, data: &mut Value) -> Result<(), Refusal> {
    let strips = policy.agents().any(|agent| agent.hidden_text == HiddenText::Strip);
    let confiner = Confiner { policy, probe: &document.probe, strips };
    // GitHub follows a renamed repository to wherever it is now.
    for root in document.roots.iter().filter(|root| root.name == "repository") {
        if data[root.key.as_str()].as_object().is_some_and(|found| confiner.home(found).is_none()) {
            let message = "That repository has moved, and its new name is outside this agent's repositories.";
            return Err(Refusal::new(Reason::Repository, message));
        }
    }
    confiner.value(data, &Expected::of(&document.roots), &Home::Judged);
    Ok(())
}

struct Confiner<'a> {
    policy: &'a InForce,
    probe: &'a str,
    strips: bool,
}

/// What the document asks of one object, by the keys of the reply.
#[derive(Default)]
struct Expected<'a> {
    /// Fragments on different types can give one key to different fields. The strictest decides.
    fields: Vec<&'a Field>,
    members: HashMap<&'a str, Self>,
}

impl<'a> Expected<'a> {
    fn of(roots: &'a [Field]) -> Self {
        let mut expected = Self::default();
        expected.add(roots);
        expected
    }

    fn add(&mut self, children: &'a [Field]) {
        for field in children {
            let member = self.members.entry(&field.key).or_default();
            if !member
                .fields
                .iter()
                .any(|known| std::ptr::eq(known.rule, field.rule) && known.is_probed == field.is_probed)
            {
                member.fields.push(field);
            }
            member.add(&field.children);
        }
    }
}

/// Where an object is.
enum Home {
    /// Where the judge admitted its fields.
    Judged,
    /// In this one of the agent's repositories, or in another.
    Found(Option<Repository>),
}

impl Confiner<'_> {
    fn value(&self, value: &mut Value, expected: &Expected<'_>, home: &Home) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item, expected, home)),
            Value::String(text) if self.strips && expected.fields.iter().any(|field| field.rule.is_prose) => {
                *text = hidden::strip(text).into_owned();
            }
            Value::Object(object) => {
                let found =
                    expected.fields.iter().any(|it| it.is_probed).then(|| Home::Found(self.home(object)));
                let home = found.as_ref().unwrap_or(home);
                object.retain(|key, member| {
                    let Some(expected) = expected.members.get(key.as_str()) else { return false };
                    match expected.fields.iter().find(|it| it.answer.is_some() || !self.may_show(it, home)) {
                        Some(withheld) => {
                            *member = withheld.shape(withheld.answer.as_ref().unwrap_or(&Value::Null))
                        }
                        None => self.value(member, expected, home),
                    }
                    true
                });
            }
            _ => {}
        }
    }

    fn may_show(&self, field: &Field, home: &Home) -> bool {
        let operations = &field.rule.operations;
        match home {
            Home::Found(Some(repository)) if !operations.is_empty() => {
                operations.iter().any(|operation| self.policy.admits(*operation, Some(repository)))
            }
            Home::Found(None) => operations.is_empty(),
            _ => true,
        }
    }

    /// The repository that the probe names, if it is one of the agent's.
    fn home(&self, object: &Map<String, Value>) -> Option<Repository> {
        let (_, answer) = object.iter().find(|(key, _)| key.starts_with(self.probe))?;
        answer
            .as_str()
            .map_or_else(|| nodes::home(answer), Repository::parse)
            .filter(|it| self.policy.covers(it))
    }
}
