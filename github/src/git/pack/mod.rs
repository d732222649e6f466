//! The pack of a push, read in bounded memory.
//!
//! Libraries for packs hold whole objects in memory. Here each object streams through the hash and the
//! secret scan, and what must be read again goes to a scratch file.

mod delta;
mod entry;
mod index;
mod scratch;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use sandbox_common::secrets::{Hit, Scanner};
use sandbox_policies::call::{Body, Reason, Refusal};

pub(crate) use self::scratch::Workshop;
use self::scratch::{Extent, Scratch};
use super::object::{Commit, Id, Kind, Tree, tag_target};

/// The commits, trees and tags of a pack, and the secrets in all its objects.
pub(crate) struct Pack {
    scratch: Scratch,
    kept: HashMap<Id, (Kind, Extent)>,
    hits: HashMap<Id, (Kind, Vec<Hit>)>,
}

impl Pack {
    /// Reads the pack that runs from `start` to the end of `body`.
    pub(super) fn read(
        body: &Body,
        start: u64,
        scanner: &Scanner,
        workshop: &Workshop,
    ) -> Result<Self, Refusal> {
        let busy =
            || Refusal::new(Reason::Busy, "Other pushes are still being checked. Try again in a while.");
        let _turn = workshop.turn.try_lock_for(LONGEST_WAIT).ok_or_else(busy)?;
        let pack = Self {
            scratch: Scratch::new(workshop).map_err(refusal)?,
            kept: HashMap::new(),
            hits: HashMap::new(),
        };
        index::fill(pack, body, start, scanner).map_err(refusal)
    }

    pub(crate) fn commit(&self, id: Id) -> Result<Option<Commit>, Refusal> {
        self.parse(id, Kind::Commit, Commit::parse)
    }

    pub(crate) fn tree(&self, id: Id) -> Result<Option<Tree>, Refusal> {
        self.parse(id, Kind::Tree, Tree::parse)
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

fn refusal(error: io::Error) -> Refusal {
    if error.raw_os_error().is_some() {
        let message =
            format!("The push cannot be unpacked to be checked: {error}. The operator must make room.");
        return Refusal::new(Reason::Busy, message);
    }
    match error.kind() {
        io::ErrorKind::FileTooLarge => {
            Refusal::new(Reason::TooLarge, format!("The push {error}. Push it in smaller parts."))
        }
        _ => Refusal::malformed(format!("The pack cannot be read: {error}.")),
    }
}

fn corrupt(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

fn too_large(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, what)
}

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const DEEPEST_TAG: usize = 8;
