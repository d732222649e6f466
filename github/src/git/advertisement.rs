//! The list of refs with which a push or a fetch begins.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use crate::base::packet::{self, FLUSH};

/// Whether a request is version 2's `ls-refs`, and leaves out pull requests, whose list can be too long to hold.
pub(super) fn asks_for_tips(request: &[u8]) -> bool {
    let has = |text: &str| memchr::memmem::find(request, text.as_bytes()).is_some();
    has("command=ls-refs")
        && has("ref-prefix ")
        && !has("ref-prefix refs/\n")
        && !has("ref-prefix refs/pull/")
}

/// Where the branches and tags in the reply to `ls-refs` stand. An annotated tag gives its commit.
pub(super) fn tips(reply: &[u8]) -> impl Iterator<Item = String> {
    packet::until_flush(reply).filter_map(|line| {
        let mut words = str::from_utf8(&line).ok()?.trim_end().split(' ');
        let (id, name) = words.next().zip(words.next())?;
        let id = words.find_map(|word| word.strip_prefix("peeled:")).unwrap_or(id);
        (name.starts_with("refs/heads/") || name.starts_with("refs/tags/")).then(|| id.to_owned())
    })
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_branches_and_tags_are_tips() {
        let lines = ["a HEAD\n", "b refs/heads/main\n", "c refs/pull/1/head\n", "d refs/tags/v1 peeled:e\n"];
        let reply: Vec<u8> = lines.iter().flat_map(|line| packet::frame(line.as_bytes())).collect();
        assert_eq!(tips(&reply).collect::<Vec<_>>(), ["b", "e"]);
    }
}
