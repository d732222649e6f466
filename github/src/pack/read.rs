//! The objects of a pack that has been unpacked.

use std::collections::HashMap;
use std::sync::Arc;

use sandbox_common::secrets::Hit;
use sandbox_policies::call::Refusal;

use super::error::refusal;
use super::object::{Commit, Id, Kind, Tree, message, tag_target};
use super::scratch::{Extent, Scratch};

/// The commits, trees and tags of a pack, and the secrets in all its objects.
pub(crate) struct Pack {
    pub(super) scratch: Scratch,
    pub(super) kept: HashMap<Id, (Kind, Extent)>,
    pub(super) hits: HashMap<Id, (Kind, Vec<Hit>)>,
    /// Its first few megabytes of files, for a person to see.
    pub(super) blobs: HashMap<Id, Arc<[u8]>>,
    /// The images that each small file would load as Markdown. Its name is not known while it is unpacked.
    pub(super) images: HashMap<Id, Box<[String]>>,
}

impl Pack {
    pub(crate) fn commit(&self, id: Id) -> Result<Option<Commit>, Refusal> {
        self.parse(id, Kind::Commit, Commit::parse)
    }

    /// The ids of its commits, in the pack's order: git puts the newest first.
    pub(crate) fn commits(&self) -> Vec<Id> {
        let mut all: Vec<_> = self.kept.iter().filter(|(_, (kind, _))| *kind == Kind::Commit).collect();
        all.sort_unstable_by_key(|(_, (_, extent))| extent.start);
        all.into_iter().map(|(id, _)| *id).collect()
    }

    pub(crate) fn tree(&self, id: Id) -> Result<Option<Tree>, Refusal> {
        self.parse(id, Kind::Tree, Tree::parse)
    }

    pub(crate) fn blob(&self, id: Id) -> Option<Arc<[u8]>> {
        self.blobs.get(&id).cloned()
    }

    pub(crate) fn images(&self, id: Id) -> Option<&[String]> {
        self.images.get(&id).map(AsRef::as_ref)
    }

    pub(crate) fn commit_message(&self, id: Id) -> Result<Option<String>, Refusal> {
        self.parse(id, Kind::Commit, message_text)
    }

    pub(crate) fn tag_message(&self, id: Id) -> Result<Option<String>, Refusal> {
        self.parse(id, Kind::Tag, message_text)
    }

    /// What `id` names once the pack's annotated tags are followed.
    pub(crate) fn peel(&self, mut id: Id) -> Result<Id, Refusal> {
        for _ in 0..DEEPEST_TAG {
            let Some(target) = self.parse(id, Kind::Tag, tag_target)? else { break };
            id = target;
        }
        Ok(id)
    }

    /// The size of a commit, tree or tag, or `None` if the pack does not have it.
    pub(crate) fn size(&self, id: Id) -> Option<u64> {
        self.kept.get(&id).map(|(_, extent)| extent.length)
    }

    /// The secrets in one object.
    pub(crate) fn hits(&self, id: Id) -> &[Hit] {
        self.hits.get(&id).map_or(&[], |(_, hits)| hits)
    }

    /// Each object that holds a secret.
    pub(crate) fn with_hits(&self) -> impl Iterator<Item = (Id, Kind, &[Hit])> {
        self.hits.iter().map(|(id, (kind, hits))| (*id, *kind, hits.as_slice()))
    }

    fn parse<T>(&self, id: Id, kind: Kind, parse: fn(&[u8]) -> Option<T>) -> Result<Option<T>, Refusal> {
        let Some(&(_, extent)) = self.kept.get(&id).filter(|(found, _)| *found == kind) else {
            return Ok(None);
        };
        let malformed =
            || Refusal::malformed(format!("The {} {id} is malformed, or has too many parents.", kind.name()));
        parse(&self.scratch.load(extent).map_err(refusal)?).ok_or_else(malformed).map(Some)
    }
}

fn message_text(content: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(message(content).trim_ascii_end()).into())
}

const DEEPEST_TAG: usize = 8;
