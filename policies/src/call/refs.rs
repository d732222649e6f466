//! Names of branches, tags and commits.

use std::fmt;

use super::{Reason, Refusal};

/// A branch or a tag, with a name that git accepts and that can mean nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RefName(String);

impl RefName {
    /// Reads a full name. Only `refs/heads/…` and `refs/tags/…` can be written.
    pub fn parse(full: &str) -> Result<Self, Refusal> {
        let Some(short) = full.strip_prefix(BRANCHES).or_else(|| full.strip_prefix(TAGS)) else {
            let message = format!("{full:?} is neither a branch ({BRANCHES}NAME) nor a tag ({TAGS}NAME).");
            return Err(Refusal::new(Reason::Branch, message));
        };
        if !is_well_formed(short) {
            return Err(Refusal::new(
                Reason::Branch,
                format!("{short:?} is not a plain branch or tag name."),
            ));
        }
        Ok(Self(full.to_owned()))
    }

    /// Reads a branch as API parameters give it: `main`, or `refs/heads/main`.
    pub fn branch(name: &str) -> Result<Self, Refusal> {
        Self::parse(&format!("{BRANCHES}{}", name.strip_prefix(BRANCHES).unwrap_or(name)))
    }

    /// Reads a tag as API parameters give it: `v1`, or `refs/tags/v1`.
    pub fn tag(name: &str) -> Result<Self, Refusal> {
        Self::parse(&format!("{TAGS}{}", name.strip_prefix(TAGS).unwrap_or(name)))
    }

    /// The full name: `refs/heads/main`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The branch's short name, or `None` for a tag.
    pub fn as_branch(&self) -> Option<&str> {
        self.0.strip_prefix(BRANCHES)
    }

    /// The name without `refs/heads/` or `refs/tags/`.
    pub fn short(&self) -> &str {
        self.as_branch().or_else(|| self.0.strip_prefix(TAGS)).unwrap_or(&self.0)
    }
}

impl fmt::Display for RefName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// Whether `text` is a whole SHA-1 or SHA-256 object id, which unlike a name cannot move.
pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// git's rules for a name, and no prefix under which git would find a different ref.
fn is_well_formed(short: &str) -> bool {
    let is_good_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    short.split('/').all(is_good_part)
        && !short.contains(|c: char| c.is_control() || r" ~^:?*[\".contains(c))
        && !short.contains("..")
        && !short.contains("@{")
        && !short.ends_with('.')
        && !matches!(short, "@" | "HEAD")
        && !["refs/", "heads/", "tags/"].iter().any(|prefix| short.starts_with(prefix))
}

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_a_branch_are_one() {
        assert_eq!(RefName::branch("agent/é").unwrap(), RefName::branch("refs/heads/agent/é").unwrap());
        assert_eq!(RefName::tag("v1").unwrap().as_branch(), None);
    }

    #[test]
    fn a_name_that_could_mean_another_ref_is_refused() {
        for name in ["", "agent/../main", "agent/x^", "agent/x:main", "heads/main", "refs/tags/v1", "HEAD"] {
            assert!(RefName::branch(name).is_err(), "{name}");
        }
        assert!(RefName::parse("refs/pull/1/head").is_err());
    }
}
