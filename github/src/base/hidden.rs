//! Text that a GitHub page hides but a model reads.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// `text` without invisible characters, and without HTML comments outside code.
pub fn strip(text: &str) -> Cow<'_, str> {
    let text = without_invisible(text);
    let comments = comments(&text);
    if comments.is_empty() {
        return text;
    }
    let starts = std::iter::once(0).chain(comments.iter().map(|comment| comment.end));
    let ends = comments.iter().map(|comment| comment.start).chain([text.len()]);
    starts.zip(ends).map(|(start, end)| &text[start..end]).collect::<String>().into()
}

/// Whether a JSON text could hold anything that [`strip`] removes.
pub fn may_be_in(json: &[u8]) -> bool {
    static STARTS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["<!", "\\u"].map(Finder::new));
    !json.is_ascii() || STARTS.iter().any(|start| start.find(json).is_some())
}

/// `edited`, which was made from the stripped `original`, with the original's comments put back.
pub fn restore<'a>(original: &'a str, edited: &'a str) -> Cow<'a, str> {
    if edited.len() > LONGEST_BODY {
        return edited.into();
    }
    let shown = strip(original);
    if shown == edited {
        return original.into();
    }
    let original = without_invisible(original);
    let same = |(one, other): (char, char)| (one == other).then(|| one.len_utf8());
    let start: usize = shown.chars().zip(edited.chars()).map_while(same).sum();
    let end: usize = shown[start..].chars().rev().zip(edited[start..].chars().rev()).map_while(same).sum();
    let kept: std::collections::HashSet<&str> =
        comments(edited).into_iter().map(|range| &edited[range]).collect();

    let (mut output, mut copied, mut removed) = (String::new(), 0, 0);
    for range in comments(&original) {
        let (comment, place) = (&original[range.clone()], range.start - removed);
        removed += comment.len();
        if kept.contains(comment) {
            continue;
        }
        let at = match place {
            // An unclosed comment would swallow whatever came after it.
            _ if !comment.ends_with("-->") => edited.len(),
            place if place <= start && (place < shown.len() || place == 0) => place,
            place if place >= shown.len() - end => edited.len() - (shown.len() - place),
            place => after_same_line(&shown[..place], edited, copied).unwrap_or(edited.len() - end),
        };
        output.push_str(&edited[copied..at.max(copied)]);
        output.push_str(comment);
        copied = at.max(copied);
    }
    if output.is_empty() { edited.into() } else { (output + &edited[copied..]).into() }
}

/// Where in `edited` the last line of `before` ends, with the same blanks after it.
fn after_same_line(before: &str, edited: &str, from: usize) -> Option<usize> {
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(LONGEST_ANCHOR))..];
    let line = &before[before.trim_end().rfind('\n').map_or(0, |end| end + 1)..];
    Some(from + edited[from..edited.floor_char_boundary(from + SEARCHED)].find(line)? + line.len())
}

fn without_invisible(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.contains(is_invisible) {
        text.into()
    } else {
        text.replace(is_invisible, "").into()
    }
}

/// Zero-width, bidirectional and tag characters. The two joiners shape real scripts and emoji, and stay.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

fn comments(text: &str) -> Vec<Range<usize>> {
    let Some(last_open) = text.rfind(OPEN) else { return Vec::new() };
    let last_close = text.rfind("-->");
    // Parsing is most of the cost, and it matters only if code could have begun, or a comment is left open.
    let before = &text[..last_open];
    let is_plain =
        !before.contains(['`', '~', '\t']) && !before.contains("    ") && last_close > Some(last_open + 1);
    let (code, html) = if is_plain { Default::default() } else { code_and_html(text) };
    let is_in = |ranges: &[Range<usize>], at| {
        ranges.get(ranges.partition_point(|it| it.end <= at)).is_some_and(|it| it.contains(&at))
    };
    let mut comments: Vec<Range<usize>> = Vec::new();
    for (start, _) in text.match_indices(OPEN) {
        if comments.last().is_some_and(|last| start < last.end) || is_in(&code, start) {
            continue;
        }
        // `<!-->` is a whole comment.
        let body = start + 2;
        match last_close.filter(|&last| last >= body).and_then(|_| text[body..].find("-->")) {
            Some(length) => comments.push(start..body + length + 3),
            None if is_in(&html, start) => comments.push(start..text.len()),
            None => {}
        }
    }
    comments
}

/// Where the page shows text as code, and where it takes it as raw HTML.
fn code_and_html(text: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut code, mut html, mut is_in_block) = (Vec::new(), Vec::new(), false);
    for (event, range) in
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES).into_offset_iter()
    {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_block = false,
            Event::Text(_) if is_in_block => code.push(range),
            Event::Code(_) => code.push(range),
            Event::Html(_) => html.push(range),
            _ => {}
        }
    }
    (code, html)
}

const OPEN: &str = "<!--";
/// GitHub refuses a longer body anyway.
const LONGEST_BODY: usize = 1 << 20;
/// These two keep the work for each comment small.
const LONGEST_ANCHOR: usize = 200;
const SEARCHED: usize = 16 << 10;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_the_page_hides_is_removed() {
        for (text, shown) in [
            ("a <!-- x --> b", "a  b"),
            ("<!-- x\n\n`y` -->\nb", "\nb"),
            ("a\n\n<!-- never closed\n\nb", "a\n\n"),
            ("```<!-- x -->\ncode\n```", "```\ncode\n```"),
            ("`a\n\n<!-- x -->`", "`a\n\n`"),
            ("a\u{200b}\u{202e}\u{e0041}\u{feff}b", "ab"),
        ] {
            assert_eq!(strip(text), shown);
        }
    }

    #[test]
    fn what_the_page_shows_stays() {
        for text in [
            "`<!-- x -->`",
            "```html\n<!-- x -->\n```",
            "    <!-- x -->",
            "a <!-- b",
            "👩\u{200d}💻 می\u{200c}خواهم",
        ] {
            assert_eq!(strip(text), text);
        }
    }

    #[test]
    fn markers_return_to_their_places() {
        let original = "Intro\n<!-- start -->\nTable\n<!-- end -->\nOutro<!-- id -->";
        assert_eq!(restore(original, "New intro\n\nTable\n\nOutro"), original.replace("Intro", "New intro"));
        assert_eq!(
            restore(original, "Top\nIntro\n\nTable\n\nEnd"),
            format!("Top\n{}", original.replace("Outro", "End"))
        );
        assert_eq!(restore("<!-- id -->Old", "<!-- id -->New"), "<!-- id -->New");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn restoring_keeps_every_marker_and_the_edit(original in "(<!--m-->|[aé\n]|\u{200b}){0,12}", edited in "[aéb\n]{0,12}") {
            let restored = restore(&original, &edited);
            prop_assert_eq!(restored.matches("<!--m-->").count(), original.matches("<!--m-->").count());
            prop_assert_eq!(strip(&restored), edited.as_str());
        }
    }
}
