//! git and LFS over HTTPS.

mod leaks;
mod lfs;
pub(crate) mod object;
pub(crate) mod pack;
pub(crate) mod packet;
mod push;
mod report;

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, IF_RANGE, RANGE};
use http::response::Parts;
use http::{HeaderValue, Method, Response};
pub use push::Command;
pub(crate) use push::{LONGEST_HEAD, Push};
pub use report::Report;
use sandbox_policies::call::{
    Action, Body, Call, Effect, Facts, Place, Protocol, Reason, Refusal, RepositoryId, Request,
};
use sandbox_policies::judge::{Permit, Stop, screen};
use sandbox_policies::{InForce, Operation, Repository};
use sandbox_receipts::Outcome;
use serde_json::Value;

use crate::{Framing, Intake, Session, Unread, rest};

/// What a push asks for each ref, or `None` if the call is no push.
pub fn commands(call: &Call) -> Option<&[Command]> {
    Push::of(call).map(|push| push.commands.as_slice())
}

/// The body of an LFS call, or `None` if the call is none.
pub fn lfs_input(call: &Call) -> Option<&Value> {
    call.notes.get::<lfs::Input>().map(|input| &input.0)
}

/// What GitHub would answer if this push or LFS write succeeded.
pub fn simulate(call: &Call) -> Response<Bytes> {
    Push::of(call).map_or_else(|| lfs::simulate(call), |push| push.report.accept())
}

/// Whether a web path is one of git or LFS.
pub fn recognises(path: &str) -> bool {
    let route = path.splitn(4, '/').nth(3).unwrap_or_default();
    matches!(route, "info/refs" | UPLOAD_PACK | RECEIVE_PACK) || route.starts_with("info/lfs/")
}

pub(crate) fn intake(path: &str) -> Intake {
    if path.ends_with(RECEIVE_PACK) || path.contains(lfs::TRANSFERS) {
        Intake::Spool(LARGEST_PUSH)
    } else {
        Intake::Buffer(LARGEST_REQUEST)
    }
}

pub(crate) fn read(
    session: &Session,
    policy: &InForce,
    path: &str,
    request: Request,
) -> Result<Call, Box<Unread>> {
    let mut call = Call::new(request, Protocol::Git, Vec::new());
    let mut framing = framing(&call);
    let unread = |refusal, framing, operation, repository| {
        Box::new(Unread { refusal, framing, operation, repository })
    };
    let (repository, route) = locate(path).map_err(|refusal| unread(refusal, framing.clone(), None, None))?;
    let route: Vec<&str> = route.iter().map(String::as_str).collect();
    let reader = Reader { session, policy, repository: &repository, call: &mut call, framing: &mut framing };
    if let Err(refusal) = reader.read(&route) {
        let operation = call.operation().or((route == [RECEIVE_PACK]).then_some(PUSH));
        return Err(unread(refusal, framing, operation, Some(repository)));
    }
    call.actions[0].effects.push(present_name(&repository));
    Ok(call)
}

/// The repository at the start of a web path, and the segments after it.
pub(crate) fn locate(path: &str) -> Result<(Repository, Vec<String>), Refusal> {
    if let [owner, name, rest @ ..] = rest::Path::parse(path)?.segments()
        && let Some(repository) = Repository::new(owner, name.strip_suffix(".git").unwrap_or(name))
    {
        return Ok((repository, rest.to_vec()));
    }
    Err(Refusal::new(
        Reason::NoRule,
        "The path names no repository. GitHub's pages are not served: use the API.",
    ))
}

/// Outside REST, GitHub serves a repository under its former names, wherever it has moved to.
pub(crate) fn present_name(repository: &Repository) -> Effect {
    Effect::Reach(Place::Behind(RepositoryId::Alias(repository.clone())))
}

struct Reader<'a> {
    session: &'a Session,
    policy: &'a InForce,
    repository: &'a Repository,
    call: &'a mut Call,
    framing: &'a mut Framing,
}

impl Reader<'_> {
    /// Gives the call at least one action.
    fn read(mut self, route: &[&str]) -> Result<(), Refusal> {
        let Request { method, path_and_query, .. } = self.call.request.clone();
        let (operation, is_write) = match (method.as_str(), route, path_and_query.query()) {
            ("GET", ["info", "refs"], Some("service=git-upload-pack")) => (FETCH, false),
            ("POST", [UPLOAD_PACK], None) => {
                self.scan_fetch()?;
                (FETCH, false)
            }
            ("GET", ["info", "refs"], Some("service=git-receive-pack")) => {
                self.expect_filter()?;
                (self.some_push(), false)
            }
            ("POST", [RECEIVE_PACK], None) => {
                self.expect_filter()?;
                let Some((mut push, start)) = Push::read(&self.call.request.body, self.framing)? else {
                    return self.act(self.some_push(), false);
                };
                self.call.actions =
                    push.commands.iter().map(|command| command.action(self.place())).collect();
                // Unpacking is costly, so it is only for those who may push.
                if let Err(Stop::Refuse(refusal)) = screen(self.policy, self.call, &Facts::default()) {
                    return Err(refusal);
                }
                self.call.secrets = push.unpack(self.session, &self.call.request.body, start)?;
                self.call.notes.insert(Arc::new(push));
                return Ok(());
            }
            (_, ["info", "lfs", route @ ..], query) if method == Method::GET || query.is_none() => {
                self.expect_filter()?;
                self.read_lfs(route)?
            }
            _ => return Err(Refusal::new(Reason::NoRule, "Only git's smart HTTP protocol is served.")),
        };
        self.act(operation, is_write)
    }

    /// git compresses a long list of wants.
    fn scan_fetch(&mut self) -> Result<(), Refusal> {
        let Request { headers, body, .. } = &self.call.request;
        let sent = body.in_memory().unwrap_or_default();
        let plain: Box<dyn Read> = if headers.contains_key(CONTENT_ENCODING) {
            Box::new(MultiGzDecoder::new(sent))
        } else {
            Box::new(sent)
        };
        let mut plain = plain.take(LARGEST_FETCH);
        let findings = self.session.scanner.scan_reader(&mut plain, "the fetch request");
        if plain.limit() == 0 {
            let message = format!(
                "The fetch request is over {} MiB. Fetch fewer refs or objects.",
                LARGEST_FETCH >> 20
            );
            return Err(Refusal::new(Reason::TooLarge, message));
        }
        self.call.secrets =
            findings.map_err(|_| Refusal::malformed("The fetch request is not valid gzip."))?;
        Ok(())
    }

    fn read_lfs(&mut self, route: &[&str]) -> Result<(Operation, bool), Refusal> {
        let request = &mut self.call.request;
        let mut input = Value::Null;
        if request.method == Method::POST {
            input = rest::json::parse(request.body.in_memory().unwrap_or_default())?;
            request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(lfs::MEDIA_TYPE));
        }
        let found = lfs::classify(&request.method, route, &input)?;
        self.call.secrets = rest::scan_json(&self.session.scanner, &input);
        self.call.notes.insert(lfs::Input(input));
        Ok(found)
    }

    fn act(&mut self, operation: Operation, is_write: bool) -> Result<(), Refusal> {
        if self.call.request.method == Method::GET {
            self.call.request.body = Body::Empty;
        }
        self.call.actions.push(Action { is_write, ..Action::new(operation, self.place()) });
        Ok(())
    }

    /// We read both the request and its reply.
    fn expect_filter(&mut self) -> Result<(), Refusal> {
        let headers = &mut self.call.request.headers;
        headers.remove(RANGE);
        headers.remove(IF_RANGE);
        crate::reply::accept_only_gzip(headers);
        if headers.contains_key(CONTENT_ENCODING) {
            return Err(Refusal::malformed(
                "A compressed body cannot be checked. Send it without Content-Encoding.",
            ));
        }
        Ok(())
    }

    /// The first steps of a push name no ref, so leave to write any kind will do.
    fn some_push(&self) -> Operation {
        let is_admitted = |operation: &Operation| self.policy.admits(*operation, Some(self.repository));
        [PUSH, PUSH_TAG, DELETE_BRANCH].into_iter().find(is_admitted).unwrap_or(PUSH)
    }

    fn place(&self) -> Place {
        Place::Repository(self.repository.clone())
    }
}

pub(crate) fn framing(call: &Call) -> Framing {
    match Push::of(call) {
        Some(push) => Framing::Push(push.report.clone()),
        None if call.request.path_and_query.path().contains("/info/lfs/") => Framing::Json,
        None => Framing::Text,
    }
}

pub(crate) fn filters(permit: &Permit, head: &Parts) -> bool {
    let call = permit.call();
    head.status.is_success() && (opens_push(call) || Push::of(call).is_some() || lfs_input(call).is_some())
}

pub(crate) fn filter(session: &Session, permit: &Permit, body: Bytes) -> Result<Bytes, Refusal> {
    match permit.call() {
        call if opens_push(call) => Ok(forbid_thin_packs(&body).map_or(body, Bytes::from)),
        call if lfs_input(call).is_some() => {
            Ok(session.scanner.without_credentials(lfs::filter(session, permit, &body)?))
        }
        _ => Ok(body),
    }
}

pub(crate) fn outcome(permit: &Permit, response: &Response<Bytes>) -> Outcome {
    Push::of(permit.call()).map(|push| report::outcome(push, response.body())).unwrap_or_default()
}

fn opens_push(call: &Call) -> bool {
    call.request.path_and_query.query() == Some("service=git-receive-pack")
}

/// Adds `no-thin` to an advertisement's capabilities, so that git sends the base of every delta.
fn forbid_thin_packs(advertisement: &[u8]) -> Option<Vec<u8>> {
    let mut rest = advertisement;
    loop {
        let before = &advertisement[..advertisement.len() - rest.len()];
        let line = packet::read(&mut rest).ok()?.unwrap_or_default();
        if let Some(end) = line.iter().position(|&byte| byte == 0) {
            let line = [&line[..=end], b"no-thin ", &line[end + 1..]].concat();
            return Some([before, &packet::frame(&line), rest].concat());
        }
    }
}

/// Refuses a folder that no checkout could hold.
pub(crate) fn require_sane_path(path: &str, depth: usize) -> Result<(), Refusal> {
    if path.len() > LONGEST_PATH || depth > DEEPEST_PATH {
        let message =
            format!("A folder's path has over {LONGEST_PATH} bytes or {DEEPEST_PATH} parts. Move it up.");
        return Err(Refusal::new(Reason::TooLarge, message));
    }
    Ok(())
}

const UPLOAD_PACK: &str = "git-upload-pack";
const RECEIVE_PACK: &str = "git-receive-pack";

const FETCH: Operation = Operation::named("git/fetch");
const PUSH: Operation = Operation::named("git/push");
const PUSH_TAG: Operation = Operation::named("git/push-tag");
const FORCE_PUSH: Operation = Operation::named("git/force-push");
const DELETE_BRANCH: Operation = Operation::named("git/delete-branch");

/// GitHub's own limit.
const LARGEST_PUSH: u64 = 2 << 30;
const LARGEST_REQUEST: u64 = 16 << 20;
const LARGEST_FETCH: u64 = 64 << 20;
const LONGEST_PATH: usize = 4096;
const DEEPEST_PATH: usize = 256;
