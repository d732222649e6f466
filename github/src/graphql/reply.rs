//! What a GraphQL reply may tell the agent, and what it tells the receipt.

use std::collections::HashMap;

use bytes::Bytes;
use http::Response;
use http::response::Parts;
use sandbox_common::text::shorten;
use sandbox_policies::call::{Facts, Reason, Refusal};
use sandbox_policies::judge::Permit;
use sandbox_policies::{HiddenText, InForce, Repository};
use sandbox_receipts::{Applied, Outcome};
use serde_json::{Map, Value};

use super::document::{Document, Field};
use super::nodes;
use super::plan::Plan;
use crate::base::context::Context;
use crate::base::encoding::unreadable;
use crate::base::markdown;
use crate::base::reading::{Author, NOTE, Reader, Reading, only_trusted};

pub(crate) fn filter(
    context: &Context,
    policy: &InForce,
    plan: &Plan,
    head: &mut Parts,
    body: Bytes,
) -> Result<Bytes, Refusal> {
    let scanner = &context.scanner;
    let mut reply = match serde_json::from_slice::<Value>(&body) {
        Ok(reply @ Value::Object(_)) => reply,
        _ if head.status.is_success() => return Err(unreadable()),
        _ => return Ok(scanner.without_credentials(body)),
    };
    if let Some(data) = reply.get_mut("data") {
        head.extensions.insert(confine(context, policy, &plan.document, data)?);
    }
    Ok(scanner.without_credentials(reply.to_string().into()))
}

pub(crate) fn outcome(plan: &Plan, permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let error = reply["errors"][0]["message"].as_str().map(|message| shorten(message, 500).into_owned());
    let base = if error.is_some() {
        Outcome {
            error,
            applied: response.status().is_success().then(|| despite_errors(&reply)),
            ..Outcome::default()
        }
    } else {
        crate::operation::outcome::outcome(permit, facts, response)
    };
    let named = |name| first(&plan.document.roots, &reply["data"], name);
    let url = named("url").and_then(Value::as_str).map(String::from);
    Outcome { url, number: named("number").and_then(Value::as_u64), ..base }
}

/// What took effect, by a reply that has status 200 and errors.
fn despite_errors(reply: &Value) -> Applied {
    // GitHub reports a timeout as an error that has no type.
    let is_vague = |error: &Value| error["type"].is_null() && error["extensions"]["code"].is_null();
    if reply["data"].as_object().is_some_and(|data| data.values().any(|it| !it.is_null())) {
        Applied::Partly
    } else if reply["errors"].as_array().is_some_and(|all| all.iter().any(is_vague)) {
        Applied::Unknown
    } else {
        Applied::No
    }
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
pub(super) fn confine(
    context: &Context,
    policy: &InForce,
    document: &Document,
    data: &mut Value,
) -> Result<Reading, Refusal> {
    let strips = policy.agents().any(|agent| agent.hidden_text == HiddenText::Strip);
    let mut confiner =
        Confiner { policy, reader: Reader::new(context, policy), probe: &document.probe, strips };
    // GitHub follows a renamed repository to wherever it is now.
    for root in document.roots.iter().filter(|root| root.name == "repository") {
        if data[root.key.as_str()].as_object().is_some_and(|found| confiner.home(found).is_none()) {
            let message = "That repository has moved, and its new name is outside this agent's repositories.";
            return Err(Refusal::new(Reason::Repository, message));
        }
        let named = root.argument("owner").as_str().zip(root.argument("name").as_str());
        let missing = named.filter(|_| data[root.key.as_str()].is_null());
        confiner
            .reader
            .reading
            .missing
            .extend(missing.and_then(|(owner, name)| Repository::new(owner, name)));
    }
    for root in document.roots.iter().filter(|root| root.opens()) {
        let made = &data[root.key.as_str()][format!("{}New", document.probe)];
        confiner.reader.reading.opened.extend(nodes::home(made).zip(made["number"].as_u64()));
    }
    confiner.value(data, &Expected::of(&document.roots), &Home::Judged);
    Ok(confiner.reader.reading)
}

struct Confiner<'a> {
    policy: &'a InForce,
    reader: Reader<'a>,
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
    fn value(&mut self, value: &mut Value, expected: &Expected<'_>, home: &Home) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item, expected, home)),
            Value::String(text) if self.strips => {
                if let Some(format) = expected.fields.iter().filter_map(|field| field.rule.prose).max() {
                    *text = markdown::strip(text, format).into_owned();
                }
            }
            Value::Object(object) => {
                let found =
                    expected.fields.iter().any(|it| it.is_probed).then(|| Home::Found(self.home(object)));
                let home = found.as_ref().unwrap_or(home);
                if let Some(Home::Found(Some(repository))) = &found {
                    self.reader.reading.repositories.insert(repository.clone());
                }
                self.withhold(object, expected);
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

    /// Puts a note in place of an object's prose, if its author is not to be read.
    fn withhold(&mut self, object: &mut Map<String, Value>, expected: &Expected<'_>) {
        let is_prose = |key: &String| {
            expected
                .members
                .get(key.as_str())
                .is_some_and(|it| it.fields.iter().any(|field| field.rule.has_author()))
        };
        let answer = |suffix| object.get(&format!("{}{suffix}", self.probe));
        let has_text =
            object.iter().any(|(key, text)| text.as_str().is_some_and(|it| !it.is_empty()) && is_prose(key));
        // Fragments on other types may give the same key to what is no prose, and then nobody was asked for.
        let Some(association) = has_text.then(|| answer("As")).flatten() else { return };
        let home = answer("In").or_else(|| answer("Of")?.get("repository")).unwrap_or(&Value::Null);
        let is_withheld = match nodes::home(home) {
            None => only_trusted(self.policy),
            Some(repository) => {
                self.reader.context.is_private.learn(repository.clone(), &(home["isPrivate"] == true));
                let by = answer("By").unwrap_or(&Value::Null);
                // REST's name for a bot, which no person can have.
                let suffix = if by["__typename"] == "Bot" { "[bot]" } else { "" };
                let login = by["login"].as_str().map(|login| format!("{login}{suffix}"));
                self.reader.withholds(Author::new(&repository, login.as_deref(), association.as_str()))
            }
        };
        let texts = object.iter_mut().filter(|(key, text)| is_withheld && text.is_string() && is_prose(key));
        texts.for_each(|(_, text)| *text = NOTE.into());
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
        let answer = object.get(self.probe).or_else(|| object.get(&format!("{}Own", self.probe)))?;
        answer
            .as_str()
            .map_or_else(|| nodes::home(answer), Repository::parse)
            .filter(|it| self.policy.covers(it))
    }
}
