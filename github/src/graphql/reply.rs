//! What a GraphQL reply may tell the agent.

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
    confiner.value(data, &document.roots.iter().collect::<Vec<_>>(), false, &Home::Judged);
    Ok(())
}

struct Confiner<'a> {
    policy: &'a InForce,
    probe: &'a str,
    strips: bool,
}

/// Where an object is.
enum Home {
    /// Where the judge admitted its fields.
    Judged,
    /// In this one of the agent's repositories, or in another.
    Found(Option<Repository>),
}

impl Confiner<'_> {
    fn value(&self, value: &mut Value, fields: &[&Field], is_probed: bool, home: &Home) {
        let object = match value {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.value(item, fields, is_probed, home)),
            Value::Object(object) => object,
            _ => return,
        };
        let found = is_probed.then(|| Home::Found(self.home(object)));
        let home = found.as_ref().unwrap_or(home);
        object.retain(|key, member| {
            // Fragments on different types can give one key to different fields. The strictest decides.
            let same: Vec<&Field> = fields.iter().copied().filter(|field| field.key == key.as_str()).collect();
            if let Some(withheld) = same.iter().find(|field| field.answer.is_some() || !self.may_show(field, home)) {
                *member = withheld.shape(withheld.answer.as_ref().unwrap_or(&Value::Null));
            } else if let Value::String(text) = member {
                if self.strips && same.iter().any(|field| field.rule.is_prose) {
                    *text = hidden::strip(text).into_owned();
                }
            } else {
                let children: Vec<_> = same.iter().flat_map(|field| &field.children).collect();
                self.value(member, &children, same.iter().any(|field| field.is_probed), home);
            }
            !same.is_empty()
        });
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
        answer.as_str().map_or_else(|| nodes::home(answer), Repository::parse).filter(|it| self.policy.covers(it))
    }
}
