//! What the keys of well-known services look like.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::memmem;

/// The most bytes, from its prefix on, that are read to tell whether something is a key.
pub(super) const REACH: usize = 4096;

/// Every key in `text`, in order, with its kind.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let prefixes = SHAPES.iter().flat_map(|shape| shape.prefixes);
        AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(prefixes).expect("few and short")
    });
    let mut covered = 0;
    PREFIXES.find_iter(text).filter_map(move |prefix| {
        let mut shapes = SHAPES.iter().flat_map(|shape| shape.prefixes.iter().map(move |_| shape));
        let shape = shapes.nth(prefix.pattern().as_usize())?;
        if prefix.start() < covered || shape.starts_a_word && continues_a_word(&text[..prefix.start()]) {
            return None;
        }
        let rest = &text[prefix.end()..text.len().min(prefix.start() + REACH)];
        let body = &rest[..(shape.body)(rest)?];
        // A placeholder is passed over too, or a run of prefixes would be read once for each.
        covered = prefix.end() + body.len();
        (shape.kind == PRIVATE_KEY || !is_placeholder(body)).then_some((shape.kind, prefix.start()..covered))
    })
}

struct Shape {
    kind: &'static str,
    prefixes: &'static [&'static str],
    /// Set where the prefix is so short that it turns up inside words and base64.
    starts_a_word: bool,
    /// The length of the rest of the key, if the bytes after the prefix are one.
    body: fn(&[u8]) -> Option<usize>,
}

const fn anywhere(
    kind: &'static str,
    prefixes: &'static [&'static str],
    body: fn(&[u8]) -> Option<usize>,
) -> Shape {
    Shape { kind, prefixes, starts_a_word: false, body }
}

const fn word(
    kind: &'static str,
    prefixes: &'static [&'static str],
    body: fn(&[u8]) -> Option<usize>,
) -> Shape {
    Shape { kind, prefixes, starts_a_word: true, body }
}

const PRIVATE_KEY: &str = "a private key";

const SHAPES: &[Shape] = &[
    anywhere("a GitHub token", &["ghp_", "gho_", "ghu_", "ghr_"], |rest| at_least(36, rest, b"")),
    anywhere("a GitHub token", &["ghs_"], |rest| {
        at_least(36, rest, b"").or_else(|| numbered(60, rest, b"_-."))
    }),
    anywhere("a GitHub token", &["github_pat_"], |rest| at_least(70, rest, b"_")),
    word("an npm token", &["npm_"], |rest| at_least(36, rest, b"")),
    anywhere("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-"], |rest| {
        numbered(24, rest, b"-")
    }),
    anywhere("a Slack webhook", &["hooks.slack.com/services/T"], |rest| at_least(42, rest, b"/")),
    anywhere("a Stripe key", &["sk_live_", "rk_live_"], |rest| at_least(24, rest, b"")),
    word("an Anthropic key", &["sk-ant-"], |rest| at_least(40, rest, b"-_")),
    word("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], |rest| at_least(40, rest, b"-_")),
    word("an OpenAI key", &["sk-"], |rest| exactly(48, rest, b"")),
    word("a Google API key", &["AIza"], |rest| exactly(35, rest, b"-_")),
    anywhere("a Google client secret", &["GOCSPX-"], |rest| at_least(28, rest, b"-_")),
    word("a Google access token", &["ya29."], |rest| at_least(60, rest, b"-_.")),
    word("an AWS access key", &["AKIA", "ASIA"], |rest| {
        exactly(16, rest, b"").filter(|&length| !rest[..length].iter().any(u8::is_ascii_lowercase))
    }),
    anywhere(
        "an AWS secret key",
        &["aws_secret_access_key", "AWS_SECRET_ACCESS_KEY", "SecretAccessKey", "secretAccessKey"],
        |rest| {
            let gap = rest.iter().take(16).take_while(|byte| b" \t:=\"'\\".contains(byte)).count();
            let key = &rest[gap..][..exactly(40, &rest[gap..], b"+/")?];
            (gap > 0 && key.iter().any(u8::is_ascii_digit)).then_some(gap + key.len())
        },
    ),
    anywhere(PRIVATE_KEY, &["-----BEGIN "], private_key),
];

fn run(text: &[u8], extra: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || extra.contains(byte)).count()
}

fn at_least(least: usize, text: &[u8], extra: &[u8]) -> Option<usize> {
    Some(run(text, extra)).filter(|&length| length >= least)
}

fn exactly(length: usize, text: &[u8], extra: &[u8]) -> Option<usize> {
    Some(run(&text[..text.len().min(length + 1)], extra)).filter(|&found| found == length)
}

/// A key that starts with the number of its app or workspace.
fn numbered(least: usize, text: &[u8], extra: &[u8]) -> Option<usize> {
    text.first().filter(|first| first.is_ascii_digit()).and_then(|_| at_least(least, text, extra))
}

/// Code that only names the marker has no key material between it and the next one.
fn private_key(rest: &[u8]) -> Option<usize> {
    let label = memmem::find(&rest[..rest.len().min(40)], b"-----")?;
    memmem::find(&rest[..label], b"PRIVATE KEY")?;
    let inner = &rest[label + 5..];
    let inner = &inner[..memmem::find(inner, b"-----").unwrap_or(inner.len())];
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let is_material = |line: &[u8]| line.len() >= 40 && line.iter().any(u8::is_ascii_uppercase);
    let mut lines = inner[..inner.len().min(300)].split(|byte| !is_base64(byte));
    lines.any(is_material).then_some(label + 5 + inner.len())
}

/// The letter or digits of an escape (`\n`, `%20`) do not make a word.
fn continues_a_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', _] | [.., b'%', _, _] => false,
        _ => before.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

/// How manuals write a key that is none.
fn is_placeholder(body: &[u8]) -> bool {
    [&b"EXAMPLE"[..], b"xxxxxxxx", b"XXXXXXXX"].iter().any(|mark| memmem::find(body, mark).is_some())
}
