//! `always_ask`, `authors` and `issues`: what bounds an agent that does only what its rules admit.

use std::fmt;

use super::Choice;
use crate::Repository;

/// A kind of write that a person must approve, whatever the approval mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// The run has read a private repository, and writes where others can read.
    PrivateToPublic,
    /// New text makes GitHub or a reader fetch from another host.
    RemoteImages,
    /// A commit changes a file that an editor, an agent, git or a shell obeys unasked.
    StartupFiles,
}

impl Choice for Risk {
    const ALL: &[(&str, Self)] = &[
        ("private-to-public", Self::PrivateToPublic),
        ("remote-images", Self::RemoteImages),
        ("startup-files", Self::StartupFiles),
    ];
}

/// Whose text in a public repository reaches the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authors {
    Anyone,
    /// Those who can write to the repository, and `trusted_authors`.
    Trusted,
}

impl Choice for Authors {
    const ALL: &[(&str, Self)] = &[("anyone", Self::Anyone), ("trusted", Self::Trusted)];
}

/// An entry of `trusted_authors`, in lower case.
pub(crate) fn login(typed: &str) -> Result<String, String> {
    let login = typed.trim().trim_start_matches('@').to_ascii_lowercase();
    let name = login.strip_suffix("[bot]").unwrap_or(&login);
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err("not a GitHub login: write one such as `octocat` or `renovate[bot]`".into());
    }
    Ok(login)
}

/// An entry of `issues`: an issue or a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IssueRule {
    /// Without one, the entry holds in each of the agent's repositories.
    repository: Option<Repository>,
    number: u64,
}

impl IssueRule {
    /// Reads `42`, `#42`, `acme/app#42` or the address of its page.
    pub(crate) fn parse(typed: &str) -> Result<Self, String> {
        let text = typed.trim();
        let page = ["/issues/", "/pull/"].iter().find_map(|kind| text.rsplit_once(kind));
        let (place, number) = match page {
            Some((place, rest)) => (place, rest.split(['/', '#', '?']).next().unwrap_or_default()),
            None => text.split_once('#').unwrap_or(("", text)),
        };
        let repository = Repository::from_typed(place);
        match number.parse() {
            Ok(number @ 1..) if place.is_empty() || repository.is_some() => Ok(Self { repository, number }),
            _ => Err("not an issue or a pull request: write its number, or `owner/name#42`".into()),
        }
    }

    /// Whether it names this issue.
    pub fn covers(&self, repository: &Repository, number: u64) -> bool {
        self.number == number && self.repository.as_ref().is_none_or(|own| own == repository)
    }
}

impl fmt::Display for IssueRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}#{}", self.repository.as_ref().map_or("", Repository::as_str), self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issue_is_read_as_people_write_it() {
        for (typed, read) in [
            ("42", "#42"),
            (" #42 ", "#42"),
            ("Acme/App#42", "acme/app#42"),
            ("https://github.com/acme/app/issues/42#issuecomment-7", "acme/app#42"),
            ("https://github.com/acme/app/pull/42/files", "acme/app#42"),
        ] {
            assert_eq!(IssueRule::parse(typed).unwrap().to_string(), read);
        }
        for typed in ["", "0", "-1", "acme#42", "acme/*#42", "42,43", "acme/app#"] {
            assert!(IssueRule::parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_login_has_one_spelling_and_no_wildcard() {
        assert_eq!(login(" @Renovate[Bot]").unwrap(), "renovate[bot]");
        assert!(["", "*", "*[bot]", "acme/team"].iter().all(|typed| login(typed).is_err()));
    }
}
