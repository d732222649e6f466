//! Small operations on JSON.

use serde_json::Value;

pub(super) fn merge(object: &mut Value, changes: &Value) {
    for (key, value) in changes.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
}

/// Whether a string or a number reads as `text`.
pub(super) fn is(value: &Value, text: &str) -> bool {
    value == text || value.as_u64().is_some_and(|number| Some(number) == text.parse().ok())
}
