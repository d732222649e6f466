//! Markdown, a NUL and an edit of it: what is left after stripping hides nothing more.

#![no_main]

use sandbox_github::rest::hidden::{restore, strip};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (original, edited) = text.split_once('\0').unwrap_or((text, ""));
    let shown = strip(original);
    assert_eq!(strip(&shown), shown);
    assert_eq!(restore(original, &shown), original);
    restore(original, edited);
});
