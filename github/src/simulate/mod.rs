//! Answers writes in GitHub's place, so that stock clients carry on.

mod ids;
mod memory;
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
pub use self::substitute::{Substitutions, Unresolved};
pub use self::tips::Tips;
use crate::Hosts;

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
        hosts: &Hosts,
        permit: &Permit,
        notice: &Notice<'_>,
    ) -> (Response<Bytes>, Vec<StandIn>) {
        let call = &**permit.call();
        let mut making =
            Making { simulation: self, hosts, call, repository: permit.repository(), stand_ins: Vec::new() };
        let (status, mut object) = match call.protocol {
            Protocol::Git => return (crate::git::simulate(call), Vec::new()),
            _ => {
                let (status, object, path) = making.rest(notice.input);
                self.memory.lock().remember(&path, &object);
                (status, object)
            }
        };
        if let (Some(members), Value::Object(notice)) = (object.as_object_mut(), json!(notice)) {
            members.extend(notice);
        }
        (reply(status, &object), making.stand_ins)
    }

    /// The reply to a read of a simulated object, of which GitHub knows nothing. Lists below it are empty.
    pub fn read(&self, call: &Call) -> Option<Response<Bytes>> {
        let path = call.path.as_deref().filter(|_| call.request.method == Method::GET)?;
        let (above, _) = path.rsplit_once('/')?;
        let found = self.recall(path).or_else(|| self.recall(above).map(|_| json!([])))?;
        Some(reply(StatusCode::OK, &found))
    }

    /// The answer to a question of the judge's about a simulated object.
    pub fn resolve(&self, policy: &InForce, need: &Need) -> Option<Fact> {
        self.memory.lock().resolve(policy, need)
    }

    fn recall(&self, path: &str) -> Option<Value> {
        self.memory.lock().recall(path).cloned()
    }
}

impl Making<'_> {
    /// A new id, for the place in the reply that `pointer` names.
    fn id(&mut self, kind: Kind, pointer: &str) -> Value {
        let id = kind.id(self.simulation.serial.fetch_add(1, Ordering::Relaxed).wrapping_add(1));
        self.stand_ins.push(StandIn { simulated: text_of(&id), pointer: pointer.to_owned() });
        id
    }
}

fn reply(status: StatusCode, body: &Value) -> Response<Bytes> {
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
    response
}
