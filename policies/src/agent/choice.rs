//! Settings that are one of a few words.

use crate::file::nearest;

/// A setting that is one of a few words.
pub trait Choice: Copy + PartialEq + 'static {
    /// Each word with its meaning.
    const ALL: &[(&str, Self)];

    /// Reads a word, in any case.
    fn from_word(word: &str) -> Result<Self, String> {
        let words = || Self::ALL.iter().map(|(word, _)| *word);
        let found = Self::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim()));
        let expected = || {
            format!("must be one of: {}{}", words().collect::<Vec<_>>().join(", "), nearest(word, words()))
        };
        found.map(|(_, value)| *value).ok_or_else(expected)
    }

    /// Its word.
    fn word(self) -> &'static str {
        Self::ALL.iter().find(|(_, value)| *value == self).map_or("", |(word, _)| word)
    }
}
