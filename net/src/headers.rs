//! What a proxy must take out of a message before it passes it on.

use http::header::{
    ALT_SVC, CONNECTION, EXPECT, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE, TRAILER,
    TRANSFER_ENCODING, UPGRADE,
};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, request};

/// Removes the headers that describe one connection and not the message.
pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    // Looking at each name once is cheaper than hashing each of these.
    let is_hop = |name: &&HeaderName| {
        [CONNECTION, TRANSFER_ENCODING, TE, TRAILER, UPGRADE, EXPECT, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION]
            .contains(name)
            // It would send the client to UDP or to another port, which go nowhere.
            || **name == ALT_SVC
            || matches!(name.as_str(), "keep-alive" | "proxy-connection" | "http2-settings")
    };
    while let Some(name) = headers.keys().find(is_hop).cloned() {
        headers.remove(name);
    }
}

/// Takes out the host that a request names. `None` if it names none, or two that differ.
pub fn take_authority(head: &mut request::Parts) -> Option<Authority> {
    let http::header::Entry::Occupied(entry) = head.headers.entry(HOST) else {
        return head.uri.authority().cloned();
    };
    let mut values = entry.remove_entry_mult().1;
    let (Some(only), None) = (values.next(), values.next()) else { return None };
    Authority::try_from(only.as_bytes())
        .ok()
        .filter(|host| head.uri.authority().is_none_or(|own| own == host))
}
