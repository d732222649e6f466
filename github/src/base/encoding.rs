//! Keeps a reply that must be filtered in a form that can be read, and reads it.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue};
use sandbox_policies::call::{Reason, Refusal};

/// Leaves a request asking for its whole reply, in no encoding that [`decode`] cannot undo.
pub(crate) fn expect_filter(headers: &mut HeaderMap) {
    headers.remove(RANGE);
    headers.remove(IF_RANGE);
    let Some(accepted) = headers.remove(ACCEPT_ENCODING) else { return };
    if accepted.to_str().is_ok_and(|list| list.split(',').any(|coding| coding.trim() == "gzip")) {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
}

pub(crate) fn decode(headers: &mut HeaderMap, body: Bytes) -> Result<Bytes, Refusal> {
    let Some(encoding) = headers.remove(CONTENT_ENCODING).filter(|encoding| encoding != "identity") else {
        return Ok(body);
    };
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&body[..]).take(LARGEST_REPLY as u64 + 1);
    if encoding != "gzip" || decoder.read_to_end(&mut plain).is_err() {
        return Err(unreadable());
    }
    if plain.len() > LARGEST_REPLY {
        return Err(too_large());
    }
    Ok(plain.into())
}

/// The refusal for a reply that cannot be filtered.
pub(crate) fn unreadable() -> Refusal {
    Refusal::new(Reason::FactUnavailable, "GitHub answered, but its reply cannot be read, so it is withheld.")
}

pub(crate) fn too_large() -> Refusal {
    let message = format!("GitHub's reply is over {} MiB. Ask for a smaller page.", LARGEST_REPLY >> 20);
    Refusal::new(Reason::TooLarge, message)
}

pub(crate) const LARGEST_REPLY: usize = 32 << 20;
