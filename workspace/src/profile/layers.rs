//! Lays one set of settings over another, and takes it off again.

use serde_json::{Map, Value};

/// Tables and lists keep what only `base` has. Elsewhere `over` wins.
pub(super) fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            (Some(Value::Array(base)), Value::Array(over)) if !COMMAND_LINES.contains(&key.as_str()) => {
                base.retain(|item| !over.contains(item));
                base.splice(..0, over);
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Removes from `base` what [`merge`] took from `over`, where it is still unchanged.
pub(super) fn withdraw(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    base.retain(|key, value| match (value, over.get(key)) {
        (Value::Object(base), Some(Value::Object(over))) => {
            withdraw(base, over);
            !base.is_empty()
        }
        (Value::Array(base), Some(Value::Array(over))) if !COMMAND_LINES.contains(&key.as_str()) => {
            base.retain(|item| !over.contains(item));
            !base.is_empty()
        }
        (value, brought) => brought != Some(&*value),
    });
}

/// These lists mean something only as a whole.
const COMMAND_LINES: &[&str] = &["args", "command", "notify"];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_line_is_never_mixed_with_another() {
        let table = |value: Value| value.as_object().unwrap().clone();
        let users = table(json!({ "args": ["-p", "1"], "deny": ["a"] }));
        let mut settings = table(json!({ "args": ["-p", "2"], "deny": ["b", "a"] }));
        withdraw(&mut settings, &users);
        assert_eq!(settings, table(json!({ "args": ["-p", "2"], "deny": ["b"] })));
        merge(&mut settings, users);
        assert_eq!(settings, table(json!({ "args": ["-p", "1"], "deny": ["a", "b"] })));
    }
}
