//! One thing that a call does.

use super::RefName;
use crate::{Operation, Repository};

/// One operation in one place. A REST call, a git ref update and a GraphQL field all come to this.
#[derive(Clone, Debug)]
pub struct Action {
    /// `None` for a path that the catalogue does not know: only a path rule admits it, and only to read.
    pub operation: Option<Operation>,
    /// A broader operation that includes this one, as `issues/update` includes `issues/close`.
    /// A rule for either admits the action, and denying either refuses it.
    pub part_of: Option<Operation>,
    /// Where it happens.
    pub place: Place,
    /// Whether it changes anything. The first steps of a push need `git/push`, yet change nothing.
    pub is_write: bool,
    /// Whether the input goes beyond what a low-risk operation plainly does, so plain `auto` must ask.
    pub does_more: bool,
    /// What the guardrails must check.
    pub effects: Vec<Effect>,
    /// The issues and pull requests that it writes to.
    pub issues: Vec<IssueId>,
    /// The hosts, other than GitHub's, from which its new text loads images.
    pub image_hosts: Vec<String>,
    /// Where it puts its repository's content, as a fork does. [`Place::Account`] stands for the public.
    pub copies_to: Option<Place>,
    /// Whether it creates its repository, as a private one.
    pub creates_private: bool,
}

impl Action {
    /// An action that writes if its operation does, with nothing for the guardrails but its place.
    pub fn new(operation: Operation, place: Place) -> Self {
        Self { operation: Some(operation), is_write: operation.is_write(), ..Self::uncatalogued(place) }
    }

    /// A read of a path that the catalogue does not know.
    pub fn uncatalogued(place: Place) -> Self {
        Self {
            operation: None,
            part_of: None,
            place,
            is_write: false,
            does_more: false,
            effects: Vec::new(),
            issues: Vec::new(),
            image_hosts: Vec::new(),
            copies_to: None,
            creates_private: false,
        }
    }

    /// Adds something for the guardrails to check.
    pub fn with(mut self, effect: Effect) -> Self {
        self.effects.push(effect);
        self
    }

    /// The narrower `operation` that this action's input implies, in the same place.
    pub fn implying(&self, operation: Operation) -> Self {
        Self { part_of: self.operation, ..Self::new(operation, self.place.clone()) }
    }
}

/// The ways in which a write names an issue or a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IssueId {
    /// Its number in the action's repository.
    Number(u64),
    /// Its id, which may be another repository's.
    Id(u64),
    /// The id of a comment on it.
    Comment(u64),
    /// The id of a comment on its diff.
    ReviewComment(u64),
    /// The write can change some that it does not name, or names in a way that cannot be read.
    Unnamed,
}

/// Where an action happens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In no repository: the account, an organisation, a gist.
    Account,
    /// In a repository that the request names.
    Repository(Repository),
    /// In a repository that GitHub must be asked for.
    Behind(RepositoryId),
    /// In every repository of one owner, as a search can be.
    Owner(String),
}

/// The ways in which a REST request points at a repository without giving its full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RepositoryId {
    /// Its number, as in `/repositories/{id}`.
    Number(u64),
    /// The id of one of its issues.
    Issue(u64),
    /// The id of a notification about it.
    Thread(u64),
    /// Its name under the token's own account.
    Own(String),
    /// A name that it has or once had, on a host that follows renames without saying so.
    Alias(Repository),
}

/// Something that an action does to refs, files or other repositories.
///
/// The judge adds the operations that follow: `git/push-tag` for a tag, `git/delete-branch` for a
/// deletion, `git/force-push` for a move that loses commits.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Creates a ref at the object `to`, or moves it there.
    Point { name: RefName, from: Tip, to: String },
    /// Deletes a ref.
    Delete(RefName),
    /// Has GitHub write to a branch, changing just `paths`. With no paths, it brings in only what other
    /// branches hold already.
    Commit { branch: RefName, paths: Vec<String> },
    /// Merges `revision` (a branch, tag or commit) into a branch, or makes a release's tag from it.
    Bring { name: RefName, revision: String, pin: Pin },
    /// Merges the pull request with this number, now or once its checks pass.
    Merge { pull: u64, pin: Pin },
    /// Merges a pull request's base into its head, or rebases the head.
    UpdateBranch { pull: u64, pin: Pin },
    /// Gives a pull request another base.
    Retarget { pull: u64, base: RefName },
    /// Writes branches that the request does not name, so every branch must be writable.
    AnyBranch,
    /// Writes files that the request does not show, so no file may be protected.
    AnyFile,
    /// Involves a second place, which must be within `repos` too.
    Reach(Place),
}

/// Where a ref is before it is moved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tip {
    /// Nowhere: GitHub refuses the request if the ref exists.
    Absent,
    /// At this object: GitHub refuses the request if it is not.
    At(String),
    /// Wherever it is: GitHub refuses the request if commits would be lost.
    Behind,
    /// Wherever it is, and GitHub moves it regardless. That counts as a force push, since the ref may
    /// move between our look and the write.
    Forced,
}

/// How a request is tied to the commit that the judge checked, so that no other can take its place.
#[derive(Clone, Debug)]
pub enum Pin {
    /// The judge writes the commit into this member of the JSON body.
    Member(&'static str),
    /// The request already insists on this commit. The judge refuses it if that is not the one checked.
    Given(String),
    /// It is not tied: whatever the revision comes to name has been checked on its way there.
    None,
}
