//! What a GraphQL reply may tell the agent, and what it tells the receipt.

use std::collections::HashMap;

use bytes::Bytes;
use http::Response;
use http::response::Parts;
use sandbox_common::secrets::Scanner;
use sandbox_common::text::shorten;
use sandbox_policies::call::{Facts, Reason, Refusal};
use sandbox_policies::judge::Permit;
use sandbox_policies::{HiddenText, InForce, Repository};
use sandbox_receipts::Outcome;
use serde_json::{Map, Value};

use super::document::{Document, Field};
use super::nodes;
use super::plan::Plan;
use crate::base::encoding::unreadable;
use crate::base::hidden;

pub(crate) fn filter(
    scanner: &Scanner,
    policy: &InForce,
    plan: &Plan,
    head: &Parts,
    body: Bytes,
) -> Result<Bytes, Refusal> {
    let mut reply = match serde_json::from_slice::<Value>(&body) {
        Ok(reply @ Value::Object(_)) => reply,
        _ if head.status.is_success() => return Err(unreadable()),
        _ => return Ok(scanner.without_credentials(body)),
    };
    if let Some(data) = reply.get_mut("data") {
        confine(policy, &plan.document, data)?;
    }
    Ok(scanner.without_credentials(reply.to_string().into()))
}

pub(crate) fn outcome(plan: &Plan, permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let error = reply["errors"][0]["message"].as_str().map(|message| shorten(message, 500).into_owned());
    let base = if error.is_some() {
        Outcome { error, ..Outcome::default() }
    } else {
        crate::operation::outcome::outcome(permit, facts, response)
    };
    let named = |name| first(&plan.document.roots, &reply["data"], name);
    let url = named("url").and_then(Value::as_str).map(String::from);
    Outcome { url, number: named("number").and_then(Value::as_u64), ..base }
}

/// The value of the outermost field of this name. Keys are the agent's aliases, and prove nothing.
fn first<'a>(fields: &[Field], object: &'a Value, name: &str) -> Option<&'a Value> {
    let is_only =
        |field: &&Field| fields.iter().all(|other| other.key != field.key || other.name == field.name);
    let mut present =
        fields.iter().filter(is_only).filter_map(|field| Some((field, object.get(field.key.as_str())?)));
    let own = present.clone().find(|(field, _)| field.name == name).map(|(_, value)| value);
    own.or_else(|| present.find_map(|(field, value)| first(&field.children, value, name)))
}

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
