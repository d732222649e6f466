//! Reads a request of git or LFS into a call.

use std::io::Read;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method};
use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Action, Body, Call, Facts, Place, Protocol, Reason, Refusal, Request};
use sandbox_policies::judge::{Stop, screen};
use sandbox_policies::{InForce, Operation, Repository};
use serde_json::Value;

use super::push::{DELETE_BRANCH, FETCH, PUSH, PUSH_TAG, Push};
use super::step::{Step, framing};
use super::{advertisement, lfs};
use crate::base::context::Context;
use crate::base::encoding::expect_filter;
use crate::base::framing::{Framing, Unread};
use crate::base::path::{is_wiki, split_web_path};
use crate::base::{json, scan};
use crate::operation::effects::present_name;
use crate::pack::{Unpacker, gunzip};

/// Whether a web path is one of git or LFS.
pub fn recognises(path: &str) -> bool {
    let route = path.splitn(4, '/').nth(3).unwrap_or_default();
    matches!(route, "info/refs" | UPLOAD_PACK | RECEIVE_PACK) || route.starts_with("info/lfs/")
}

/// Whether the body of a request for this path may be too large for memory.
pub(crate) fn is_spooled(path: &str) -> bool {
    path.ends_with(RECEIVE_PACK) || path.contains(lfs::TRANSFERS)
}

pub(crate) fn read(
    context: &Context,
    unpacker: &Unpacker,
    policy: &InForce,
    path: &str,
    request: Request,
) -> Result<(Call, Step), Box<Unread>> {
    let (mut call, mut framing) = (Call::new(request, Protocol::Git, Vec::new()), framing(path));
    let unread = |refusal, framing, operation, repository| {
        Box::new(Unread { refusal, framing, operation, repository })
    };
    let (repository, route) =
        split_web_path(path).map_err(|refusal| unread(refusal, framing.clone(), None, None))?;
    let route: Vec<&str> = route.iter().map(String::as_str).collect();
    // Its history cannot be looked up, so no guardrail could be checked.
    let is_fetch = route == [UPLOAD_PACK]
        || call.request.path_and_query.query() == Some("service=git-upload-pack")
            && route == ["info", "refs"];
    if is_wiki(path) && !is_fetch {
        let refusal = Refusal::new(Reason::NoRule, "A wiki can be fetched, but not pushed to.");
        return Err(unread(refusal, framing, None, Some(repository)));
    }
    let reader = Reader {
        scanner: &context.scanner,
        unpacker,
        policy,
        repository: &repository,
        call: &mut call,
        framing: &mut framing,
    };
    match reader.read(&route) {
        Ok(step) => {
            call.actions[0].effects.push(present_name(&repository));
            Ok((call, step))
        }
        Err(refusal) => {
            let operation = call.operation().or((route == [RECEIVE_PACK]).then_some(PUSH));
            Err(unread(refusal, framing, operation, Some(repository)))
        }
    }
}

struct Reader<'a> {
    scanner: &'a Scanner,
    unpacker: &'a Unpacker,
    policy: &'a InForce,
    repository: &'a Repository,
    call: &'a mut Call,
    framing: &'a mut Framing,
}

impl Reader<'_> {
    /// Gives the call at least one action.
    fn read(mut self, route: &[&str]) -> Result<Step, Refusal> {
        let Request { method, path_and_query, .. } = self.call.request.clone();
        let (step, operation, is_write) = match (method.as_str(), route, path_and_query.query()) {
            ("GET", ["info", "refs"], Some("service=git-upload-pack")) => (Step::Fetch, FETCH, false),
            ("POST", [UPLOAD_PACK], None) => {
                self.scan_fetch()?;
                let Request { headers, body, .. } = &mut self.call.request;
                let is_listing = body.in_memory().is_some_and(advertisement::asks_for_tips);
                if is_listing {
                    expect_filter(headers);
                }
                (if is_listing { Step::Tips } else { Step::Fetch }, FETCH, false)
            }
            ("GET", ["info", "refs"], Some("service=git-receive-pack")) => {
                self.expect_filter()?;
                (Step::Refs, self.some_push(), false)
            }
            ("POST", [RECEIVE_PACK], None) => {
                self.decompress()?;
                self.expect_filter()?;
                let Some((mut push, start)) = Push::read(&self.call.request.body, self.framing)? else {
                    self.act(self.some_push(), false);
                    return Ok(Step::Probe);
                };
                self.call.actions =
                    push.commands.iter().map(|command| command.action(self.place())).collect();
                // Unpacking is costly, so it is only for those who may push.
                if let Err(Stop::Refuse(refusal)) = screen(self.policy, self.call, &Facts::default()) {
                    return Err(refusal);
                }
                self.call.secrets =
                    push.unpack(self.scanner, self.unpacker, &self.call.request.body, start)?;
                return Ok(Step::Push(Arc::new(push)));
            }
            (_, ["info", "lfs", route @ ..], query) if method == Method::GET || query.is_none() => {
                self.expect_filter()?;
                self.read_lfs(route)?
            }
            _ => return Err(Refusal::new(Reason::NoRule, "Only git's smart HTTP protocol is served.")),
        };
        self.act(operation, is_write);
        Ok(step)
    }

    /// JGit compresses a push that it can hold in memory. It is judged and sent plain.
    fn decompress(&mut self) -> Result<(), Refusal> {
        let Request { headers, body, .. } = &mut self.call.request;
        if headers.get_all(CONTENT_ENCODING).iter().eq(["gzip"]) {
            headers.remove(CONTENT_ENCODING);
            *body = gunzip(body, self.unpacker)?;
        }
        Ok(())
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
        let findings = self.scanner.scan_reader(&mut plain, "the fetch request");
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

    fn read_lfs(&mut self, route: &[&str]) -> Result<(Step, Operation, bool), Refusal> {
        let request = &mut self.call.request;
        let mut input = Value::Null;
        if request.method == Method::POST {
            input = json::parse(request.body.in_memory().unwrap_or_default())?;
            request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(lfs::MEDIA_TYPE));
        }
        let (operation, is_write) = lfs::classify(&request.method, route, &input)?;
        self.call.secrets = scan::scan_json(self.scanner, &input);
        Ok((Step::Lfs(Arc::new(input)), operation, is_write))
    }

    fn act(&mut self, operation: Operation, is_write: bool) {
        if self.call.request.method == Method::GET {
            self.call.request.body = Body::Empty;
        }
        self.call.actions.push(Action { is_write, ..Action::new(operation, self.place()) });
    }

    /// We read both the request and its reply.
    fn expect_filter(&mut self) -> Result<(), Refusal> {
        let headers = &mut self.call.request.headers;
        expect_filter(headers);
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

const UPLOAD_PACK: &str = "git-upload-pack";
const RECEIVE_PACK: &str = "git-receive-pack";

const LARGEST_FETCH: u64 = 64 << 20;
