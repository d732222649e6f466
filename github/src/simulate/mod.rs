//! Answers writes in GitHub's place, so that stock clients carry on.

mod ids;
mod memory;
mod rehearsal;
mod rest;
mod substitute;
mod tips;

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Response, StatusCode};
use parking_lot::Mutex;
use sandbox_policies::call::{Call, Fact, Need, Protocol};
use sandbox_policies::judge::Permit;
use sandbox_policies::{InForce, Repository};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::ids::StandIn;
use self::ids::{Kind, is_simulated, text_of};
use self::memory::Memory;
pub use self::rehearsal::rehearse;
pub(crate) use self::rehearsal::{advertisement, is_rehearsed};
pub use self::substitute::{Substitutions, Unresolved};
pub use self::tips::Tips;
use crate::graphql::{self, NewIds};
use crate::{Hosts, Session};

/// The objects that one run believes it has made.
#[derive(Default)]
pub struct Simulation {
    serial: AtomicU32,
    memory: Mutex<Memory>,
}

/// What every simulated reply says of itself.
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

/// One reply in the making.
struct Making<'a> {
    simulation: &'a Simulation,
    hosts: &'a Hosts,
    call: &'a Call,
    repository: Option<&'a Repository>,
    stand_ins: Vec<StandIn>,
}

impl Simulation {
    /// The reply to a write, and the ids that it hands out.
    pub fn write(
        &self,
        session: &Session,
        permit: &Permit,
        notice: &Notice<'_>,
    ) -> (Response<Bytes>, Vec<StandIn>) {
        let (call, hosts) = (&**permit.call(), session.hosts());
        let mut making =
            Making { simulation: self, hosts, call, repository: permit.repository(), stand_ins: Vec::new() };
        let (status, mut object) = match call.protocol {
            Protocol::Git => return (crate::git::simulate(call), Vec::new()),
            Protocol::Graphql => (StatusCode::OK, making.mutations(session)),
            _ => {
                let (status, object, path) = making.rest(notice.input);
                let mut memory = self.memory.lock();
                if call.request.method == Method::POST || memory.recall(&path).is_some() {
                    memory.remember(&path, &object);
                }
                (status, object)
            }
        };
        // gh takes a `message` beside `data` for an error.
        let notice =
            if call.protocol == Protocol::Graphql { json!({ "extensions": notice }) } else { json!(notice) };
        if let (Some(members), Value::Object(notice)) = (object.as_object_mut(), notice) {
            members.extend(notice);
        }
        (reply(status, &object), making.stand_ins)
    }

    /// The reply to a read of a simulated object, of which GitHub knows nothing. Lists below it are empty.
    pub fn read(&self, call: &Call) -> Option<Response<Bytes>> {
        if let Some(reply) = rehearsal::probe(call) {
            return Some(reply);
        }
        let path = call.path.as_deref().filter(|_| call.request.method == Method::GET)?;
        let (above, _) = path.rsplit_once('/')?;
        let found = self.recall(path).or_else(|| self.recall(above).map(|_| json!([])))?;
        Some(reply(StatusCode::OK, &found))
    }

    /// The answer to a question of the judge's about a simulated object.
    pub fn resolve(&self, policy: &InForce, need: &Need) -> Option<Fact> {
        self.memory.lock().resolve(policy, need)
    }

    fn next_id(&self, kind: Kind) -> Value {
        kind.id(self.serial.fetch_add(1, Ordering::Relaxed).wrapping_add(1))
    }

    fn recall(&self, path: &str) -> Option<Value> {
        self.memory.lock().recall(path).cloned()
    }
}

impl Making<'_> {
    fn mutations(&mut self, session: &Session) -> Value {
        let (next_id, mut numbers) = (|kind| self.simulation.next_id(kind), Vec::new());
        let (reply, shown) = graphql::simulate(session, self.call, || {
            let number = next_id(Kind::Number);
            numbers.push(text_of(&number));
            NewIds { node: next_id(Kind::Node), number }
        });
        // gh prints only the address of what it made, and agents take the number from that.
        let in_address = |number: String| Some((address_ending(&reply, &number)?, number));
        let in_addresses = numbers.into_iter().filter_map(in_address);
        let all = in_addresses.chain(shown.into_iter().map(|(id, pointer)| (pointer, text_of(&id))));
        self.stand_ins.extend(all.map(|(pointer, simulated)| StandIn { simulated, pointer }));
        reply
    }

    /// A new id, for the place in the reply that `pointer` names.
    fn id(&mut self, kind: Kind, pointer: &str) -> Value {
        let id = self.simulation.next_id(kind);
        self.stand_ins.push(StandIn { simulated: text_of(&id), pointer: pointer.to_owned() });
        id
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
