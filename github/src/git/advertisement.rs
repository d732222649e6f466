//! The list of refs with which a push begins.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use crate::base::packet::{self, FLUSH};

/// Adds `no-thin` to an advertisement's capabilities, so that git sends the base of every delta.
pub(super) fn forbid_thin_packs(advertisement: &[u8]) -> Option<Vec<u8>> {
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

/// A push's advertisement with the branches and tags of a fetch's.
pub(super) fn from_fetch(headers: &mut HeaderMap, mut of_fetch: &[u8]) -> Bytes {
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
