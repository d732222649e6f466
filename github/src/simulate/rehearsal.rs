//! The first steps of a push that will not be sent.
//!
//! GitHub refuses even these to a token that cannot write, which is the kind that a dry run should
//! have. So the refs are taken from a fetch's advertisement, and git's probe is answered here.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use sandbox_policies::call::{Call, Protocol};

use crate::git::packet::{self, FLUSH};

/// Among the notes of a call whose reply must be made into a push's advertisement.
#[derive(Clone)]
struct Rehearsed;

/// Turns a push's request for the refs into a fetch's. It is still judged as a step of a push.
pub fn rehearse(call: &mut Call) {
    let request = &mut call.request;
    if call.protocol == Protocol::Git
        && request.path_and_query.query() == Some("service=git-receive-pack")
        && let Ok(fetch) = format!("{}?service=git-upload-pack", request.path_and_query.path()).parse()
    {
        request.path_and_query = fetch;
        // Only the original protocol lists refs at once.
        request.headers.remove("git-protocol");
        call.notes.insert(Rehearsed);
    }
}

pub(crate) fn is_rehearsed(call: &Call) -> bool {
    call.notes.get::<Rehearsed>().is_some()
}

/// The reply to the empty push that git sends ahead of a large one.
pub(super) fn probe(call: &Call) -> Option<Response<Bytes>> {
    let is_probe =
        call.protocol == Protocol::Git && call.request.path_and_query.path().ends_with("/git-receive-pack");
    is_probe.then(Response::default)
}

/// A push's advertisement with the branches and tags of a fetch's.
pub(crate) fn advertisement(headers: &mut HeaderMap, mut of_fetch: &[u8]) -> Bytes {
    let packets = std::iter::from_fn(|| packet::read(&mut of_fetch).ok()).flatten();
    let mut refs = packets.filter_map(|line| {
        let line = line.split(|byte| b"\0\n".contains(byte)).next()?;
        let name = line.splitn(2, |byte| *byte == b' ').nth(1)?;
        let is_writable = name.starts_with(b"refs/heads/") || name.starts_with(b"refs/tags/");
        (is_writable && !name.ends_with(b"^{}")).then(|| line.to_vec())
    });
    let first = refs.next().unwrap_or_else(|| NO_REFS.into());
    let mut body = [&packet::frame(b"# service=git-receive-pack\n"), FLUSH].concat();
    body.extend(packet::frame(&[&first, CAPABILITIES].concat()));
    body.extend(refs.flat_map(|line| packet::frame(&line)));
    body.extend(FLUSH);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-git-receive-pack-advertisement"));
    body.into()
}

const NO_REFS: &str = "0000000000000000000000000000000000000000 capabilities^{}";
const CAPABILITIES: &[u8] =
    b"\0report-status delete-refs side-band-64k quiet atomic ofs-delta push-options no-thin\n";
