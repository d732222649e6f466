//! Puts hidden text back into an edit, since bots find their own comments by it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Format, hidden, strip, without_invisible};

/// `edited`, which was made from the stripped `original`, with what that hid put back.
pub fn restore<'a>(original: &'a str, edited: &'a str) -> Cow<'a, str> {
    if edited.len() > LONGEST_BODY {
        return edited.into();
    }
    let shown = strip(original, Format::Markdown);
    if shown == edited {
        return original.into();
    }
    let pieces = place(original, &shown, edited);
    if pieces.is_empty() {
        return edited.into();
    }
    // A comment is hidden anywhere, but a title or an alt text would show if its link has gone.
    let (wanted, is_comment) =
        (strip(edited, Format::Markdown), |piece: &Piece<'_>| piece.text.starts_with("<!--"));
    let if_hidden = |text: String| (strip(&text, Format::Markdown) == wanted).then_some(text);
    let with = |keep: &dyn Fn(&Piece<'_>) -> bool| insert(edited, pieces.iter().filter(|piece| keep(piece)));
    if_hidden(with(&|_| true))
        .or_else(|| if_hidden(with(&|piece| piece.is_anchored || is_comment(piece))))
        .unwrap_or_else(|| with(&is_comment))
        .into()
}

/// A hidden part of the original.
struct Piece<'a> {
    text: &'a str,
    /// Where it goes in the edit.
    at: usize,
    /// Whether the edit still has the text before it.
    is_anchored: bool,
}

/// The pieces that the edit lacks, in order.
fn place<'a>(original: &'a str, shown: &str, edited: &str) -> Vec<Piece<'a>> {
    let same = |(one, other): (char, char)| (one == other).then(|| one.len_utf8());
    let start: usize = shown.chars().zip(edited.chars()).map_while(same).sum();
    let end: usize = shown[start..].chars().rev().zip(edited[start..].chars().rev()).map_while(same).sum();
    let kept: HashSet<&str> =
        hidden(edited, Format::Markdown).into_iter().map(|range| &edited[range]).collect();

    let (mut pieces, mut place, mut read, mut filled) = (Vec::new(), 0, 0, 0);
    for range in hidden(original, Format::Markdown) {
        let advance = without_invisible(&original[read..range.start]).len();
        place += advance;
        read = range.end;
        let text = &original[range];
        if kept.contains(text) || without_invisible(text).is_empty() {
            continue;
        }
        let anchor = match place {
            // An unclosed comment would swallow whatever came after it.
            _ if text.starts_with("<!--") && !text.ends_with("-->") => Some(edited.len()),
            place if place <= start && (place < shown.len() || place == 0) => Some(place),
            place if place >= shown.len() - end => Some(edited.len() - (shown.len() - place)),
            place => after_same_line(&shown[..place], edited, filled + advance.min(1)),
        };
        filled = anchor.unwrap_or(edited.len() - end).max(filled);
        pieces.push(Piece { text, at: filled, is_anchored: anchor.is_some() });
    }
    pieces
}

fn insert<'a>(edited: &str, pieces: impl Iterator<Item = &'a Piece<'a>>) -> String {
    let (mut output, mut copied) = (String::new(), 0);
    for piece in pieces {
        output.extend([&edited[copied..piece.at], piece.text]);
        copied = piece.at;
    }
    output + &edited[copied..]
}

/// Where in `edited` the last line of `before` ends, with the same blanks after it, at or past `from`.
fn after_same_line(before: &str, edited: &str, from: usize) -> Option<usize> {
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(LONGEST_ANCHOR))..];
    let line = &before[before.trim_end().rfind('\n').map_or(0, |end| end + 1)..];
    let from = edited.ceil_char_boundary(from.saturating_sub(line.len()));
    Some(from + edited[from..edited.floor_char_boundary(from + SEARCHED)].find(line)? + line.len())
}

/// GitHub refuses a longer body anyway.
const LONGEST_BODY: usize = 1 << 20;
/// These two keep the work for each piece small.
const LONGEST_ANCHOR: usize = 200;
const SEARCHED: usize = 16 << 10;
