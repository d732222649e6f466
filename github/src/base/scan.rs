//! Looks for secrets in a request's body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use sandbox_common::secrets::Scanner;
use sandbox_policies::Operation;
use sandbox_policies::call::{Body, Finding, Reason, Refusal};
use serde_json::Value;

use super::cursor::Cursor;

/// The secrets in every key and string of `json`, with their escapes undone.
pub(crate) fn scan_json(scanner: &Scanner, json: &Value) -> Vec<Finding> {
    fn walk(scanner: &Scanner, json: &Value, place: &str, findings: &mut Vec<Finding>) {
        match json {
            Value::String(text) => findings.extend(scanner.scan(text.as_bytes(), place)),
            Value::Array(items) => items.iter().for_each(|item| walk(scanner, item, place, findings)),
            Value::Object(members) => {
                for (key, value) in members {
                    let in_key = scanner.scan(key.as_bytes(), "the name of a field");
                    let place =
                        if in_key.is_empty() { format!("the field `{key:.60}`") } else { place.to_owned() };
                    findings.extend(in_key);
                    walk(scanner, value, &place, findings);
                }
            }
            _ => {}
        }
    }
    let mut findings = Vec::new();
    walk(scanner, json, "the body", &mut findings);
    findings
}

/// The file that a write carries as base64, if it carries one.
pub(crate) fn file_content(operation: Operation, body: &Value) -> Result<Option<Vec<u8>>, Refusal> {
    let is_encoded = match operation.name() {
        "repos/create-or-update-file-contents" => true,
        "git/create-blob" => {
            !body["encoding"].is_null()
                && !body["encoding"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("utf-8"))
        }
        _ => false,
    };
    let invalid = || Refusal::malformed("`content` must be valid base64.");
    is_encoded.then(|| decode_base64(&body["content"]).ok_or_else(invalid)).transpose()
}

/// GitHub and its clients break base64 into lines.
pub(crate) fn decode_base64(content: &Value) -> Option<Vec<u8>> {
    let joined: Vec<u8> = content.as_str()?.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    STANDARD_PAD_INDIFFERENT.decode(joined).ok()
}

/// The secrets in a body that is not JSON.
pub(crate) fn scan_upload(scanner: &Scanner, body: &Body) -> Result<Vec<Finding>, Refusal> {
    let unreadable =
        |error| Refusal::new(Reason::Busy, format!("The upload cannot be read back to be checked: {error}."));
    scanner.scan_reader(Cursor::new(body, 0), "the upload").map_err(unreadable)
}
