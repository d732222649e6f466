//! What the sandbox changed in a reply, apart from what its docs say that it changes.

use serde_json::Value;

/// The first such change, or `None` if there is none.
pub fn undocumented(sent: &[u8], received: &str) -> Option<String> {
    match (serde_json::from_slice::<Value>(sent), serde_json::from_str(received)) {
        (Ok(sent), Ok(received)) => in_json("", &sent, &received),
        // The agent decodes what it receives, so bytes that are not text cannot be compared.
        _ => str::from_utf8(sent).is_ok_and(|sent| sent != received).then(|| "the body".into()),
    }
}

fn in_json(pointer: &str, sent: &Value, received: &Value) -> Option<String> {
    match (sent, received) {
        _ if sent == received => None,
        (Value::Object(sent), Value::Object(received)) if sent.keys().eq(received.keys()) => {
            sent.iter().find_map(|(key, value)| in_json(&format!("{pointer}/{key}"), value, &received[key]))
        }
        (Value::Array(sent), Value::Array(received)) if sent.len() == received.len() => {
            let mut pairs = sent.iter().zip(received).enumerate();
            pairs.find_map(|(at, (sent, received))| in_json(&format!("{pointer}/{at}"), sent, received))
        }
        (Value::String(sent), Value::String(received)) if is_documented(pointer, sent, received) => None,
        _ => Some(format!("the member at \"{pointer}\"")),
    }
}

/// Credentials are taken out, and so is hidden text, which takes markup or an unusual character.
fn is_documented(pointer: &str, sent: &str, received: &str) -> bool {
    match pointer.rsplit('/').next().unwrap_or_default() {
        "temp_clone_token" | "temp_download_token" | "secret" => true,
        "title" | "body" | "body_text" | "body_html" | "name" | "fragment" => {
            let mut rest = sent.chars();
            (sent.contains(['<', '[', '&']) || !sent.is_ascii())
                && received.chars().all(|kept| rest.any(|it| it == kept))
        }
        key => key.ends_with("url") && sent.contains("token=") && !received.contains("token="),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_and_hidden_text_may_go() {
        let sent = r#"[{"body":"a<!-- b -->","download_url":"x?token=1","title":"abc"},{}]"#;
        let found = |received: &str| undocumented(sent.as_bytes(), received);
        let filtered = sent.replace("<!-- b -->", "").replace("?token=1", "");
        assert_eq!(found(&filtered), None);
        assert_eq!(found(&filtered.replace("abc", "ab")).unwrap(), "the member at \"/0/title\"");
        assert_eq!(found(&filtered.replace(",{}", "")).unwrap(), "the member at \"\"");
        assert_eq!(found("").unwrap(), "the body");
    }
}
