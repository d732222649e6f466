//! Git LFS: the batch call, whose reply hands out signed URLs, and locks.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName};
use http::{HeaderMap, HeaderValue, Method, Response};
use sandbox_policies::Operation;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::judge::Permit;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::push::{FETCH, FORCE_PUSH, PUSH};
use crate::base::context::Context;
use crate::base::encoding::unreadable;
use crate::base::hosts::Service;
use crate::base::signed::Transfer;

/// The operation that an LFS call needs, and whether it writes.
///
/// The batch call that announces uploads is their write, so that one approval covers them all. Each
/// object is then admitted only with the content that the batch named.
pub(super) fn classify(method: &Method, route: &[&str], input: &Value) -> Result<(Operation, bool), Refusal> {
    Ok(match (method.as_str(), route) {
        ("POST", ["objects", "batch"]) => match input["operation"].as_str() {
            Some("download") => (FETCH, false),
            Some("upload") => (PUSH, true),
            _ => return Err(Refusal::malformed("An LFS batch's `operation` is `download` or `upload`.")),
        },
        (_, ["transfers", _]) => {
            return Err(Refusal::new(
                Reason::Host,
                "This address is not from this run. Send the batch call again.",
            ));
        }
        ("GET", ["locks"]) => (FETCH, false),
        ("POST", ["locks", "verify"]) => (PUSH, false),
        ("POST", ["locks"]) => (PUSH, true),
        ("POST", ["locks", _, "unlock"]) if input["force"].is_null() || input["force"] == false => {
            (PUSH, true)
        }
        ("POST", ["locks", _, "unlock"]) => (FORCE_PUSH, true),
        _ => return Err(Refusal::new(Reason::NoRule, "This is no call of Git LFS that the sandbox knows.")),
    })
}

/// Admits the URLs in a batch's reply, and keeps the credentials that come with them.
pub(super) fn filter(context: &Context, permit: &Permit, body: &[u8]) -> Result<Bytes, Refusal> {
    let mut reply: Value = serde_json::from_slice(body).map_err(|_| unreadable())?;
    let objects = reply.get_mut("objects").and_then(Value::as_array_mut).into_iter().flatten();
    for object in objects.filter_map(Value::as_object_mut) {
        let oid = object.get("oid").and_then(Value::as_str).unwrap_or_default().to_ascii_lowercase();
        object.remove("_links");
        let mut is_direct = true;
        for (name, action) in object.get_mut("actions").and_then(Value::as_object_mut).into_iter().flatten() {
            let headers = take_headers(action).ok_or_else(unreadable)?;
            let transfer = match (name.as_str(), permit.is_write()) {
                ("download", _) => Transfer::Download,
                ("upload", true) => Transfer::Upload(oid.clone()),
                ("verify", true) => Transfer::Verify,
                _ => continue,
            };
            let url = action["href"].as_str().unwrap_or_default().to_owned();
            let is_plain = matches!(transfer, Transfer::Download) && headers.is_empty();
            let own = (!is_plain).then(|| own_address(context, permit, &url));
            context.signed.admit(permit, &url, own.as_deref(), transfer, headers);
            is_direct &= is_plain;
            action["href"] = own.unwrap_or(url).into();
        }
        // Whether git-lfs should leave its own credential out. A gateway needs it.
        object.insert("authenticated".into(), is_direct.into());
    }
    Ok(reply.to_string().into())
}

/// A transfer that must pass through us gets an address beside the batch call's. The client may have
/// a way of its own to the storage host: behind a gateway, or through `hosts`.
fn own_address(context: &Context, permit: &Permit, url: &str) -> String {
    let repository = permit.repository().map(ToString::to_string).unwrap_or_default();
    context
        .hosts
        .url(Service::Web, &format!("/{repository}.git{TRANSFERS}{}", hex::encode(Sha256::digest(url))))
}

fn take_headers(action: &mut Value) -> Option<HeaderMap> {
    let Some(Value::Object(headers)) = action.as_object_mut()?.remove("header") else {
        return Some(HeaderMap::new());
    };
    let parse = |(name, value): (String, Value)| {
        Some((HeaderName::try_from(name).ok()?, value.as_str()?.parse().ok()?))
    };
    headers.into_iter().map(parse).collect()
}

/// A reply that leaves git-lfs nothing to do: GitHub has each object, or the lock is as asked.
pub(super) fn success(input: &Value) -> Response<Bytes> {
    let body = match input.get("objects") {
        Some(objects) => json!({ "objects": objects }),
        None => json!({ "lock": { "id": "0", "path": input["path"], "locked_at": jiff::Timestamp::now() } }),
    };
    let mut response = Response::new(body.to_string().into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    response
}

pub(super) const TRANSFERS: &str = "/info/lfs/transfers/";
pub(super) const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
