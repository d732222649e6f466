//! Keeps someone else's key from a host that has one of ours. It would name an account to which the agent
//! sends what it has read.

use http::header::{ACCEPT, ACCEPT_ENCODING, RANGE, SEC_WEBSOCKET_PROTOCOL, UPGRADE, USER_AGENT};
use http::{HeaderMap, Method, Request};
use sandbox_common::secrets::{Scanner, is_credential_name};
use sandbox_policies::call::{Reason, Refusal};

/// Refuses a header or a parameter that holds a credential, unless `is_own` knows its value.
pub(super) fn require_none<B>(request: &Request<B>, is_own: impl Fn(&str) -> bool) -> Result<(), Refusal> {
    let is_foreign = |name: &str, value: &str| {
        let is_named = names_a_key(name)
            // Browsers cannot set a header on a WebSocket, so some hosts take the key as a protocol.
            || name == SEC_WEBSOCKET_PROTOCOL && value.split(',').any(is_credential_name);
        !value.is_empty()
            && !is_own(value)
            && (is_named || !Scanner::default().hits(value.as_bytes()).is_empty())
    };
    let refuse = |kind: &str, name: &str| {
        let message =
            format!("The {kind} {name:.60} holds a credential that the sandbox did not issue. Leave it out.");
        Err(Refusal::new(Reason::ForeignCredential, message))
    };
    for (name, value) in request.headers() {
        if is_foreign(name.as_str(), &String::from_utf8_lossy(value.as_bytes())) {
            return refuse("header", name.as_str());
        }
    }
    // Some servers split a query at semicolons too.
    let query = request.uri().query().unwrap_or_default().replace(';', "&");
    let mut parameters = url::form_urlencoded::parse(query.as_bytes());
    parameters
        .find(|(name, value)| is_foreign(name, value))
        .map_or(Ok(()), |(name, _)| refuse("parameter", &name))
}

/// With no key of ours in a request, one under any name would decide the account. So it may only read a
/// path, and keeps only the headers that any client sends. `variable` holds the key to send.
pub(super) fn require_plain_read<B: hyper::body::Body>(
    request: &mut Request<B>,
    variable: &str,
) -> Result<(), Refusal> {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD) && request.uri().query().is_none();
    if !is_read || !request.body().is_end_stream() || request.headers().contains_key(UPGRADE) {
        let message = format!(
            "Only a read with no query may go to this host without its key. Send the value of {variable}."
        );
        return Err(Refusal::new(Reason::ForeignCredential, message));
    }
    let kept = |name: http::HeaderName| Some((name.clone(), request.headers().get(name)?.clone()));
    *request.headers_mut() =
        HeaderMap::from_iter([ACCEPT, ACCEPT_ENCODING, RANGE, USER_AGENT].into_iter().filter_map(kept));
    Ok(())
}

fn names_a_key(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['-', '_']).next().unwrap_or_default();
    (is_credential_name(&name) || ["session", "sig", "signature"].contains(&last_word))
        && !NO_CREDENTIALS.iter().any(|word| name.contains(word))
}

/// With one of these words, a key or a token names a request, a page or a choice of model, and no account.
const NO_CREDENTIALS: [&str; 7] =
    ["idempotency", "sec-websocket-key", "cache", "page", "next", "continuation", "copilot-session"];
