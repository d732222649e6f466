//! What people wrote, in the objects of REST replies and of events.

use sandbox_policies::Repository;
use serde_json::{Map, Value};

use super::markdown::{self, Format};
use super::reading::{Author, NOTE};

/// How the page shows the member called `key`, if that holds prose.
pub(crate) fn format(key: &[u8]) -> Option<Format> {
    match key {
        b"title" | b"display_title" | b"body_text" => Some(Format::Plain),
        b"body" => Some(Format::Markdown),
        b"body_html" => Some(Format::Html),
        _ => None,
    }
}

/// The text of a JSON string without what its page hides, or `None` if it hides nothing.
pub(crate) fn strip(quoted: &[u8], format: Format) -> Option<String> {
    if !markdown::may_hide(quoted) {
        return None;
    }
    // Text that cannot be decoded cannot be shown to be harmless.
    let Ok(text) = serde_json::from_slice::<String>(quoted) else { return Some(String::new()) };
    let shown = markdown::strip(&text, format);
    (shown.len() < text.len()).then(|| shown.into_owned())
}

/// Asks about the author of each text, at any depth, and puts a note in place of those that are withheld.
/// `home` is the repository of whatever names none. A text that was `sent` in the request is the agent's own.
pub(crate) fn withhold(
    value: &mut Value,
    home: Option<&Repository>,
    sent: &Value,
    withholds: &mut impl FnMut(Author) -> bool,
) {
    let object = match value {
        Value::Array(items) => {
            return items.iter_mut().for_each(|item| withhold(item, home, sent, withholds));
        }
        Value::Object(object) => object,
        _ => return,
    };
    let own = repository(object);
    let home = own.as_ref().or(home);
    if let Some(home) = home {
        let is_text = |(key, text): &(&String, &Value)| {
            format(key.as_bytes()).is_some()
                && text.as_str().is_some_and(|it| !it.is_empty())
                && sent[key] != **text
        };
        let texts: Vec<_> = object.iter().filter(is_text).map(|(key, _)| format!("/{key}")).collect();
        let association = object.get("author_association").and_then(Value::as_str);
        let author = object.get("user").map(|user| Author::new(home, user["login"].as_str(), association));
        // Releases and milestones have no `user`: only those who can write make them.
        let is_withheld = !texts.is_empty() && author.is_some_and(&mut *withholds);
        let mut pointers = if is_withheld { [&texts[..], &[FORK.into()]].concat() } else { Vec::new() };
        let is_there = |pointer: &&&str| value.pointer(pointer).is_some_and(Value::is_string);
        let quoted: Vec<_> = QUOTED.iter().filter(is_there).map(ToString::to_string).collect();
        if !quoted.is_empty() && withholds(Author::new(home, None, None)) {
            pointers.extend(quoted);
        }
        for pointer in pointers {
            value
                .pointer_mut(&pointer)
                .filter(|text| text.is_string())
                .into_iter()
                .for_each(|text| *text = NOTE.into());
        }
    }
    for member in value.as_object_mut().into_iter().flat_map(Map::values_mut) {
        withhold(member, home, sent, withholds);
    }
}

/// Keeps those of a search result's `text_matches` that quote what its own text shows. A fragment cannot be
/// parsed by itself, as it may be cut from the middle of a comment.
pub(crate) fn confine_matches(item: &mut Value) {
    let shown = ["title", "body"].map(|key| {
        let text = item[key].as_str().unwrap_or_default();
        markdown::strip(text, format(key.as_bytes()).unwrap_or(Format::Markdown)).into_owned()
    });
    let is_shown = |fragment: &str| shown.iter().any(|text| text.contains(fragment));
    if let Some(matches) = item.get_mut("text_matches").and_then(Value::as_array_mut) {
        matches.retain(|found| found["fragment"].as_str().is_some_and(is_shown));
    }
}

/// The repository that an object says it is in.
fn repository(object: &Map<String, Value>) -> Option<Repository> {
    let by_url = |key: &str| {
        let mut segments = object.get(key)?.as_str()?.split_once("/repos/")?.1.split('/');
        Repository::new(segments.next()?, segments.next()?)
    };
    let by_name = |key: &str, member: &str| Repository::parse(object.get(key)?[member].as_str()?);
    by_url("url")
        .or_else(|| by_url("repository_url"))
        .or_else(|| by_name("repository", "full_name"))
        .or_else(|| by_name("repo", "name"))
}

/// Texts that come without their author: in a notification, a workflow run, a rename and an edit.
const QUOTED: [&str; 6] = [
    "/subject/title",
    "/display_title",
    "/rename/from",
    "/rename/to",
    "/changes/title/from",
    "/changes/body/from",
];
/// The author of a pull request describes its fork too.
const FORK: &str = "/head/repo/description";
