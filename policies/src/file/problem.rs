//! Where something was written, and what is wrong with it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// The text of a policy file.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// A place in a policy file, or a flag. It prints as `FILE:LINE` or as the flag's name.
#[derive(Clone, Debug)]
pub struct Origin(Position);

#[derive(Clone, Debug)]
enum Position {
    File(Arc<Source>, Range<usize>),
    Flag(String),
}

/// Why a policy cannot be used. It prints as one line; the alternate form shows the file's line too.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Problem {
    origin: Origin,
    message: String,
}

impl Origin {
    pub(crate) fn file(source: &Arc<Source>, span: Range<usize>) -> Self {
        Self(Position::File(source.clone(), span))
    }

    pub(crate) fn named(name: impl fmt::Display) -> Self {
        Self(Position::Flag(name.to_string()))
    }

    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { origin: self.clone(), message: message.into() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Position::Flag(flag) => formatter.write_str(flag),
            Position::File(source, span) => {
                let line = source.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
                write!(formatter, "{}:{line}", source.name)
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message: String =
            self.message.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
        write!(formatter, "{}: {message}", self.origin)?;
        let (Position::File(source, span), true) = (&self.origin.0, formatter.alternate()) else {
            return Ok(());
        };
        let snippet = Snippet::source(&source.text).annotation(AnnotationKind::Primary.span(span.clone()));
        let excerpt =
            Renderer::plain().render(&[annotate_snippets::Group::with_level(Level::ERROR).element(snippet)]);
        write!(formatter, "\n{}", excerpt.trim_end())
    }
}

/// `; did you mean …?` with the closest candidate, or nothing if none is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let scored = candidates.into_iter().map(|it| (strsim::normalized_damerau_levenshtein(&typed, it), it));
    let scored = scored.map(|(score, it)| {
        (if it.starts_with(&typed) || typed.starts_with(it) { score.max(0.5) } else { score }, it)
    });
    let best = scored.filter(|(score, _)| *score >= 0.5).max_by(|one, other| one.0.total_cmp(&other.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
