//! The name of a repository.

use std::fmt;
use std::sync::Arc;

/// `owner/name`, in lower case, since GitHub ignores case in both.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Repository(Arc<str>);

impl Repository {
    /// A repository, if both parts are names that GitHub could give and that mean nothing else.
    pub fn new(owner: &str, name: &str) -> Option<Self> {
        let full = [owner, name].join("/").to_ascii_lowercase();
        (is_name(owner, b"") && is_name(name, b"") && ![".git", ".wiki"].iter().any(|it| full.ends_with(it)))
            .then(|| Self(full.into()))
    }

    /// Reads `owner/name`.
    pub fn parse(full: &str) -> Option<Self> {
        full.split_once('/').and_then(|(owner, name)| Self::new(owner, name))
    }

    /// Reads a repository as people write it: by name, by web address or as a git remote.
    pub fn from_typed(text: &str) -> Option<Self> {
        Self::parse(&pattern(text).ok()?)
    }

    /// `owner/name`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The user or organisation.
    pub fn owner(&self) -> &str {
        self.0.split_once('/').map_or("", |(owner, _)| owner)
    }

    /// The name without the owner.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// An entry of `repos` in its plain form, in which either part may hold `*`.
pub(crate) fn pattern(typed: &str) -> Result<String, String> {
    let text = typed.trim().to_ascii_lowercase();
    let path = match text.split_once("://") {
        Some((_, address)) => address.split_once('/').map_or("", |(_, path)| path),
        None => match (text.split_once(':'), text.split_once('/')) {
            (Some((_, path)), _) => path,
            (_, Some((host, path))) if host.contains('.') && path.trim_end_matches('/').contains('/') => path,
            _ => &text,
        },
    };
    let path = path.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    match path.split_once('/') {
        Some((owner, name)) if is_name(owner, b"*") && is_name(name, b"*") => Ok(path.to_owned()),
        None if is_name(path, b"*") => Err(format!(
            "a repository needs its owner: write `OWNER/{path}`, or `{path}/*` for all that it owns"
        )),
        _ => Err("not a repository: write `owner/name`, in which `*` stands for any text".into()),
    }
}

fn is_name(text: &str, extra: &[u8]) -> bool {
    let is_allowed =
        |byte| u8::is_ascii_alphanumeric(&byte) || b"-_.".contains(&byte) || extra.contains(&byte);
    (1..=100).contains(&text.len()) && text.bytes().all(is_allowed) && !matches!(text, "." | "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_one_repository() {
        for typed in [
            "Acme/App",
            " acme/app/ ",
            "github.com/acme/app",
            "https://github.com/acme/app.git",
            "git@github.com:acme/app.git",
            "ssh://git@github.com:22/acme/app",
        ] {
            assert_eq!(Repository::from_typed(typed).unwrap().as_str(), "acme/app", "{typed}");
        }
    }

    #[test]
    fn a_name_that_could_mean_another_is_none() {
        for name in
            ["acme", "acme/..", "acme/app.git", "acme/app.wiki", "acme/app/x", "acme/ap p", "acme/\u{212a}"]
        {
            assert_eq!(Repository::parse(name), None, "{name}");
        }
        assert!(pattern("https://github.com/acme/app/issues/1").is_err());
    }
}
