//! TOML values that know where they stand, so that every error names its line.

use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;
use toml::de::DeValue;

use super::problem::{Origin, Problem, Source, nearest};

/// A value in the file.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub source: &'a Arc<Source>,
    pub value: &'a Spanned<DeValue<'a>>,
}

/// A table whose keys are all known.
pub(crate) struct Fields<'a>(Node<'a>, Vec<(Key<'a>, Node<'a>)>);

/// A key of a table.
pub(crate) struct Key<'a> {
    pub name: &'a str,
    pub origin: Origin,
}

impl<'a> Node<'a> {
    pub fn origin(self) -> Origin {
        Origin::file(self.source, self.value.span())
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    /// The entries of a table whose keys are the user's own.
    pub fn entries(self) -> Result<Vec<(Key<'a>, Self)>, Problem> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let entry = |(key, value): (&'a Spanned<std::borrow::Cow<'a, str>>, _)| {
            (
                Key { name: key.get_ref(), origin: Origin::file(self.source, key.span()) },
                Self { value, ..self },
            )
        };
        Ok(table.iter().map(entry).collect())
    }

    pub fn fields(self, known: &[&str]) -> Result<Fields<'a>, Problem> {
        let entries = self.entries()?;
        if let Some((key, _)) = entries.iter().find(|(key, _)| !known.contains(&key.name)) {
            let help = Some(nearest(key.name, known.iter().copied())).filter(|help| !help.is_empty());
            let help = help.unwrap_or_else(|| format!("; the keys here are: {}", known.join(", ")));
            return Err(key.origin.problem(format!("unknown key `{}`{help}", key.name)));
        }
        Ok(Fields(self, entries))
    }

    /// The items of a list. A single value counts as a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    pub fn text(self) -> Result<&'a str, Problem> {
        self.value.get_ref().as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    /// Text that `parse` accepts.
    pub fn parsed<T, E: ToString>(self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, Problem> {
        parse(self.text()?).map_err(|error| self.origin().problem(error.to_string()))
    }

    pub fn texts(self) -> Result<Vec<String>, Problem> {
        self.items().into_iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    pub fn boolean(self) -> Result<bool, Problem> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn number<T: TryFrom<u64>>(self, range: std::ops::RangeInclusive<u64>) -> Result<T, Problem> {
        let number = self
            .value
            .get_ref()
            .as_integer()
            .and_then(|it| u64::from_str_radix(it.as_str(), it.radix()).ok());
        let number = number.filter(|number| range.contains(number)).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| {
            self.expected(&format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn fraction(self) -> Result<f64, Problem> {
        let value = self.value.get_ref();
        let text = value.as_float().map(|it| it.as_str()).or(value.as_integer().map(|it| it.as_str()));
        let number = text.and_then(|text| text.parse().ok()).filter(|number| (0.0..=1.0).contains(number));
        number.ok_or_else(|| self.expected("a number from 0 to 1"))
    }

    pub fn duration(self) -> Result<Duration, Problem> {
        self.text().map_err(|_| self.expected("a time with its unit in quotes, such as \"5m\""))?;
        self.parsed(duration)
    }

    fn expected(self, what: &str) -> Problem {
        self.origin().problem(format!("expected {what}"))
    }
}

impl<'a> Fields<'a> {
    pub fn get(&self, name: &str) -> Option<Node<'a>> {
        self.1.iter().find(|(key, _)| key.name == name).map(|(_, node)| *node)
    }

    pub fn require(&self, name: &str) -> Result<Node<'a>, Problem> {
        self.get(name).ok_or_else(|| self.0.origin().problem(format!("`{name}` is missing here")))
    }

    /// The value of a key that may be absent.
    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(Node<'a>) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        self.get(name).map(read).transpose()
    }
}

/// Reads a length of time such as `90s`, `5m` or `30d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let span = if text.trim() == "0" { Ok(jiff::Span::new()) } else { text.trim().to_lowercase().parse() };
    let duration = span.and_then(|span| span.to_duration(days)).and_then(Duration::try_from);
    let duration = duration.ok().filter(|duration| duration.as_secs() <= 3650 * 86_400);
    duration
        .ok_or_else(|| "expected a time with its unit, such as 90s, 5m or 30d, of at most ten years".into())
}
