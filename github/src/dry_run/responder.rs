//! The replies of a dry run.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Response, StatusCode};
use parking_lot::Mutex;
use sandbox_policies::InForce;
use sandbox_policies::call::{Call, Fact, Facts, Need};
use sandbox_policies::judge::Permit;
use serde::Serialize;
use serde_json::{Value, json};

use super::ids::{Ids, Kind, Placeholder, text_of};
use super::memory::Memory;
use super::rest::Maker;
use crate::git::Step;
use crate::graphql::{self, NewIds, Plan};
use crate::session::Session;
use crate::stage::{Content, Prepared};

/// Answers the writes of one run, and remembers the objects that it believes it has made.
#[derive(Default)]
pub struct Responder {
    ids: Ids,
    memory: Mutex<Memory>,
}

/// What every reply of a dry run says of itself.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice<'a> {
    pub dry_run: bool,
    /// The operation.
    pub tool: &'a str,
    pub input: &'a Value,
    pub approval: &'a Forecast,
    pub message: &'a str,
}

/// What a real run would do about a write's approval.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    /// Whether a person would be asked.
    pub required: bool,
    pub reason: String,
}

impl Responder {
    /// The reply to a write, and the ids that it hands out.
    pub fn write(
        &self,
        session: &Session,
        prepared: &Prepared,
        permit: &Permit,
        notice: &Notice<'_>,
    ) -> (Response<Bytes>, Vec<Placeholder>) {
        let call = &*prepared.call;
        let (status, mut object, notice, placeholders) = match &prepared.content {
            Content::Git(step) => return (step.success(), Vec::new()),
            Content::Graphql(plan) => {
                let (object, placeholders) = self.mutations(session, plan);
                // gh takes a `message` beside `data` for an error.
                (StatusCode::OK, object, json!({ "extensions": notice }), placeholders)
            }
            Content::RestWrite(_) | Content::Plain => {
                let (hosts, repository) = (session.hosts(), permit.repository());
                let mut maker = Maker { ids: &self.ids, hosts, call, repository, placeholders: Vec::new() };
                let mut memory = self.memory.lock();
                let (status, object, path) = maker.make(&memory, notice.input);
                if call.request.method == Method::POST || memory.recall(&path).is_some() {
                    memory.remember(&path, &object);
                }
                (status, object, json!(notice), maker.placeholders)
            }
        };
        if let (Some(members), Value::Object(notice)) = (object.as_object_mut(), notice) {
            members.extend(notice);
        }
        (reply(status, &object), placeholders)
    }

    /// The reply to a read of a made-up object, of which GitHub knows nothing. Lists below it are empty.
    pub fn read(&self, Prepared { call, content }: &Prepared) -> Option<Response<Bytes>> {
        if let Content::Git(probe @ Step::Probe) = content {
            return Some(probe.success());
        }
        let path = call.path.as_deref().filter(|_| call.request.method == Method::GET)?;
        let (above, _) = path.rsplit_once('/')?;
        let found = self.recall(path).or_else(|| self.recall(above).map(|_| json!([])))?;
        Some(reply(StatusCode::OK, &found))
    }

    /// Counts the made-up issues and comments that a call writes to as the run's own.
    pub fn note_own_issues(&self, call: &Call, facts: &mut Facts) {
        for action in &call.actions {
            let Ok(Some(repository)) = facts.locate(&action.place).map(Option::<&_>::cloned) else {
                continue;
            };
            let made_up = action.issues.iter().filter_map(|id| super::memory::made_up_issue(*id));
            facts.trail.opened.extend(made_up.map(|number| (repository.clone(), number)));
        }
    }

    /// The answer to a question of the judge's about a made-up object.
    pub fn resolve(&self, policy: &InForce, need: &Need) -> Option<Fact> {
        self.memory.lock().resolve(policy, need)
    }

    fn recall(&self, path: &str) -> Option<Value> {
        self.memory.lock().recall(path).cloned()
    }

    fn mutations(&self, session: &Session, plan: &Plan) -> (Value, Vec<Placeholder>) {
        let (next_id, mut numbers) = (|kind| self.ids.next(kind), Vec::new());
        let (reply, shown) = graphql::answer(&session.context, plan, || {
            let number = next_id(Kind::Number);
            numbers.push(text_of(&number));
            NewIds { node: next_id(Kind::Node), number }
        });
        // gh prints only the address of what it made, and agents take the number from that.
        let in_address = |number: String| Some((address_ending(&reply, &number)?, number));
        let in_addresses = numbers.into_iter().filter_map(in_address);
        let all = in_addresses.chain(shown.into_iter().map(|(id, pointer)| (pointer, text_of(&id))));
        let placeholders = all.map(|(pointer, id)| Placeholder { id, pointer }).collect();
        (reply, placeholders)
    }
}

/// A JSON pointer to the first `url` that ends in `number`.
fn address_ending(value: &Value, number: &str) -> Option<String> {
    value.as_object()?.iter().find_map(|(key, member)| match member.as_str() {
        Some(url) => (key == "url" && url.ends_with(number)).then(|| "/url".to_owned()),
        None => Some(format!("/{key}{}", address_ending(member, number)?)),
    })
}

fn reply(status: StatusCode, body: &Value) -> Response<Bytes> {
    let mut response =
        Response::new(if status == StatusCode::NO_CONTENT { Bytes::new() } else { body.to_string().into() });
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
    response
}
