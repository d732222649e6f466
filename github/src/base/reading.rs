//! What one reply lets the agent read: from which repositories, and by whom.

use std::collections::BTreeSet;

use sandbox_policies::{Authors, InForce, Repository};

use super::context::Context;

/// What a reply has shown, or has been kept from showing.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The repositories whose content it holds.
    pub repositories: BTreeSet<Repository>,
    /// Each as "LOGIN in OWNER/NAME".
    pub strangers: Vec<String>,
    /// How many strangers' texts were replaced by a note.
    pub withheld: u32,
    /// The issues and pull requests that the call has opened.
    pub opened: Vec<(Repository, u64)>,
    /// Those whose text it holds or withholds, and who are not known to be trusted.
    pub(crate) doubted: BTreeSet<Author>,
    /// Repositories that GraphQL was asked about, and did not find.
    pub(crate) missing: Vec<Repository>,
}

/// Who wrote a text, and where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Author {
    pub(crate) repository: Repository,
    pub(crate) association: Association,
    /// In lower case. A deleted account has none, and nor has a text that comes without its author.
    pub(crate) login: Option<String>,
}

/// GitHub's own word on an author, the likeliest stranger first. It misreports private members, and counts
/// those who can only read, so only [`Self::Owner`] settles anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Association {
    Outsider,
    Invited,
    Owner,
    Unstated,
}

impl Author {
    pub(crate) fn new(repository: &Repository, login: Option<&str>, association: Option<&str>) -> Self {
        let association = match association {
            None => Association::Unstated,
            Some("OWNER") => Association::Owner,
            Some("MEMBER" | "COLLABORATOR") => Association::Invited,
            Some(_) => Association::Outsider,
        };
        Self { repository: repository.clone(), association, login: login.map(str::to_ascii_lowercase) }
    }

    /// Whether no look-up is needed to trust them.
    pub(crate) fn is_named_in(&self, policy: &InForce) -> bool {
        let is_listed = |login: &String| policy.agents().all(|agent| agent.trusted_authors.contains(login));
        self.association == Association::Owner || self.login.as_ref().is_some_and(is_listed)
    }

    pub(crate) fn label(&self) -> String {
        format!("{} in {}", self.login.as_deref().unwrap_or("a deleted account"), self.repository)
    }
}

/// Decides on each text of one reply, by what is known without a look-up.
pub(crate) struct Reader<'a> {
    pub(crate) context: &'a Context,
    pub(crate) policy: &'a InForce,
    pub(crate) reading: Reading,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(context: &'a Context, policy: &'a InForce) -> Self {
        Self { context, policy, reading: Reading::default() }
    }

    /// Whether it still matters who wrote the texts in this repository.
    pub(crate) fn minds_authors_in(&self, repository: &Repository) -> bool {
        self.context.is_private.recall(repository) != Some(true)
            && (only_trusted(self.policy) || self.context.has_stranger.recall(repository).is_none())
    }

    /// Notes a text, and says whether it must be withheld.
    pub(crate) fn withholds(&mut self, author: Author) -> bool {
        let withholds = only_trusted(self.policy);
        let can_write =
            |login: &String| self.context.can_write.recall(&(author.repository.clone(), login.clone()));
        if !withholds && author.association == Association::Unstated
            || author.is_named_in(self.policy)
            || !self.minds_authors_in(&author.repository)
            || author.login.as_ref().and_then(can_write) == Some(true)
        {
            return false;
        }
        self.reading.doubted.insert(author);
        self.reading.withheld += u32::from(withholds);
        withholds
    }
}

/// Whether `authors = "trusted"`.
pub(crate) fn only_trusted(policy: &InForce) -> bool {
    policy.agents().any(|agent| agent.authors == Authors::Trusted)
}

/// What stands in place of a stranger's text.
pub(crate) const NOTE: &str = "[withheld by the sandbox: its author is not known to have write access]";
