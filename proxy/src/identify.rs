//! Reads the credential that a request presents.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue};
use sandbox_policies::call::{Reason, Refusal};
use subtle::ConstantTimeEq;

/// A fresh value for an agent to use in place of a real credential.
pub fn new_credential() -> String {
    format!("sbx_{}", sandbox_common::random::hex::<24>())
}

/// Takes every credential out of a request from inside. It may be the run's own, or there may be none.
pub(crate) fn require_own(headers: &mut HeaderMap, own: &str) -> Result<(), Refusal> {
    match take(headers)? {
        Some(presented) if !is_same(&presented, own) => Err(foreign()),
        _ => Ok(()),
    }
}

/// Takes the one credential out of a request.
pub(crate) fn take(headers: &mut HeaderMap) -> Result<Option<Vec<u8>>, Refusal> {
    // No reply of ours sets a cookie, so one can only be somebody's session.
    if headers.contains_key(COOKIE) || headers.contains_key(PROXY_AUTHORIZATION) {
        return Err(foreign());
    }
    let http::header::Entry::Occupied(entry) = headers.entry(AUTHORIZATION) else { return Ok(None) };
    let mut values = entry.remove_entry_mult().1;
    match (values.next(), values.next()) {
        (Some(value), None) => Ok(Some(secret_in(&value).ok_or_else(foreign)?.into_owned())),
        _ => Err(foreign()),
    }
}

fn secret_in(value: &HeaderValue) -> Option<Cow<'_, [u8]>> {
    let (scheme, rest) = value.to_str().ok()?.split_once(' ')?;
    let rest = rest.trim_ascii();
    if scheme.eq_ignore_ascii_case("token") || scheme.eq_ignore_ascii_case("bearer") {
        return Some(rest.as_bytes().into());
    }
    let pair = String::from_utf8(STANDARD.decode(rest).ok()?).ok()?;
    let secret = match pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))? {
        (user, "" | "x-oauth-basic") => user,
        (_, password) => password,
    };
    Some(secret.as_bytes().to_vec().into())
}

fn is_same(presented: &[u8], own: &str) -> bool {
    presented.ct_eq(own.as_bytes()).into()
}

fn foreign() -> Refusal {
    Refusal::new(
        Reason::ForeignCredential,
        "The request carries a credential that the sandbox did not issue, and it was not forwarded. \
         Send only the value that starts with sbx_, which GITHUB_TOKEN holds.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(pairs: &[(&'static str, &str)]) -> bool {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.append(*name, value.parse().unwrap());
        }
        let passed = require_own(&mut headers, "sbx_own").is_ok();
        assert!(!passed || headers.is_empty());
        passed
    }

    fn basic(pair: &str) -> String {
        format!("Basic {}", STANDARD.encode(pair))
    }

    #[test]
    fn the_own_credential_passes_in_each_scheme_and_is_removed() {
        assert!(passes(&[]));
        let basics = ["x-access-token:sbx_own", "sbx_own:", "sbx_own:x-oauth-basic"].map(basic);
        for value in basics.iter().map(String::as_str).chain(["token sbx_own", "BEARER  sbx_own"]) {
            assert!(passes(&[("authorization", value)]), "{value}");
        }
    }

    #[test]
    fn anything_else_is_foreign() {
        for value in ["token other", "sbx_own", "Digest sbx_own", "Basic !", "", &basic("sbx_own:other")] {
            assert!(!passes(&[("authorization", value)]), "{value}");
        }
        assert!(!passes(&[("authorization", "token sbx_own"), ("authorization", "token other")]));
        assert!(!passes(&[("cookie", "user_session=x")]));
    }
}
