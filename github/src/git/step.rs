//! The requests of git and LFS, and what happens to the reply to each.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Response};
use sandbox_policies::call::{Refusal, Request};
use sandbox_policies::judge::Permit;
use serde_json::Value;

use super::push::Push;
use super::{advertisement, lfs};
use crate::base::context::Context;
use crate::base::framing::Framing;

/// What one request of git or LFS is.
#[derive(Clone)]
pub(crate) enum Step {
    /// A request of a fetch, whose reply streams.
    Fetch,
    /// A fetch's request for some branches and tags, whose tips are noted.
    Tips,
    /// A push's request for the refs.
    Refs,
    /// The same, sent as a fetch's.
    RefsByFetch,
    /// The empty push that git sends ahead of a large one.
    Probe,
    Push(Arc<Push>),
    /// A call of LFS, with its body.
    Lfs(Arc<Value>),
}

impl Step {
    /// GitHub refuses even the refs of a push to a token that cannot write, which is the kind that a dry
    /// run should have. So they are asked for as by a fetch. The call is still judged as a step of a push.
    pub(crate) fn for_dry_run(&mut self, request: &mut Request) {
        if matches!(self, Self::Refs)
            && let Ok(fetch) = format!("{}?service=git-upload-pack", request.path_and_query.path()).parse()
        {
            request.path_and_query = fetch;
            // Only the original protocol lists refs at once.
            request.headers.remove("git-protocol");
            *self = Self::RefsByFetch;
        }
    }

    pub(crate) fn framing(&self) -> Framing {
        match self {
            Self::Push(push) => Framing::Push(push.report.clone()),
            Self::Lfs(_) => Framing::Json,
            _ => Framing::Text,
        }
    }

    /// Whether a successful reply must go through [`filter`](Self::filter).
    pub(crate) fn is_filtered(&self) -> bool {
        !matches!(self, Self::Fetch | Self::Probe)
    }

    pub(crate) fn filter(
        &self,
        context: &Context,
        permit: &Permit,
        headers: &mut HeaderMap,
        body: Bytes,
    ) -> Result<Bytes, Refusal> {
        Ok(match self {
            Self::Refs => advertisement::forbid_thin_packs(&body).map_or(body, Bytes::from),
            Self::RefsByFetch => advertisement::from_fetch(headers, &body),
            Self::Lfs(_) => context.scanner.without_credentials(lfs::filter(context, permit, &body)?),
            Self::Tips => {
                advertisement::tips(&body).for_each(|id| context.tips.add(&id));
                body
            }
            Self::Push(push) => {
                push.outcome(&body)
                    .refs
                    .iter()
                    .flat_map(|moved| &moved.new)
                    .for_each(|id| context.tips.add(id));
                body
            }
            Self::Fetch | Self::Probe => body,
        })
    }

    /// What GitHub would answer if this step of a write succeeded.
    pub(crate) fn success(&self) -> Response<Bytes> {
        match self {
            Self::Push(push) => push.report.accept(),
            Self::Lfs(input) => lfs::success(input),
            _ => Response::default(),
        }
    }
}

/// How to refuse a request for this path, before it has been read.
pub(crate) fn framing(path: &str) -> Framing {
    if path.contains("/info/lfs/") { Framing::Json } else { Framing::Text }
}
