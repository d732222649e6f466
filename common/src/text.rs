//! Making outside text safe to show.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

/// Spells out every character that a terminal would obey or a reader would not see, as `\n` or
/// `\u{202e}`. The result is one line; to keep line breaks, call this for each line.
pub fn visible(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_hidden(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

/// A line on stderr that may hold names which the agent chose.
pub fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "sandbox: {}", visible(&text.to_string()));
}

/// Cuts `text` to at most `limit` characters, the last of which is then `…`.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit || text.chars().nth(limit).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.chars().take(limit.saturating_sub(1)).chain(['…']).collect())
}

/// A number with its noun: `1 call`, `12,000 calls`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

fn is_hidden(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator, PrivateUse};
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    matches!(category, Control | Format | LineSeparator | ParagraphSeparator | PrivateUse)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_in_any_script_is_unchanged() {
        for text in ["GET /repos/a/b?q=\"x\"", "Ünïcödé e\u{301} 日本語 עברית 🎉"] {
            assert_eq!(visible(text), text);
        }
    }

    #[test]
    fn controls_and_invisible_characters_are_spelt_out() {
        assert_eq!(visible("a\x1b[2J\r\n\t\x7f\u{9b}"), r"a\u{1b}[2J\r\n\t\u{7f}\u{9b}");
        assert_eq!(visible("\u{202e}\u{200b}\u{2028}"), r"\u{202e}\u{200b}\u{2028}");
        assert_eq!(visible("\u{e0041}\u{fe0f}\u{3164}"), r"\u{e0041}\u{fe0f}\u{3164}");
    }

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shorten("ééé", 3), "ééé");
        assert_eq!(shorten("éééé", 3), "éé…");
    }
}
