//! The new commits of a push, one at a time, with the contents that they change.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use sandbox_policies::Repository;
use sandbox_policies::call::{RefMove, Refusal};

use super::objects::{Objects, Sources, parse_id};
use super::summary::new_commits;
use super::walk::{differences, is_original, own_and_parents};
use crate::base::scan::decode_base64;
use crate::pack::object::{Entry, Id};

/// Reads a push for a person. Its text is the agent's, and may hold secrets.
pub(crate) struct Changes<'a> {
    objects: Objects<'a>,
    repository: &'a Repository,
    /// What GitHub was asked for. `None` stands for a file that it did not give.
    fetched: HashMap<Id, Option<Arc<[u8]>>>,
    fetched_bytes: usize,
}

/// A path that a commit adds, changes or deletes.
pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
}

impl<'a> Changes<'a> {
    pub(crate) fn new(sources: Sources<'a>, repository: &'a Repository) -> Self {
        Self {
            objects: Objects::new(sources, repository),
            repository,
            fetched: HashMap::new(),
            fetched_bytes: 0,
        }
    }

    /// Oldest first.
    pub(crate) async fn commits(&mut self, moves: &[RefMove]) -> Result<Vec<Id>, Refusal> {
        Ok(new_commits(&mut self.objects, moves).await?.into_iter().rev().collect())
    }

    /// The message of the annotated tag that a ref moves to, if it does.
    pub(crate) fn tag_message(&self, ref_move: &RefMove) -> Result<Option<String>, Refusal> {
        self.objects.pack.map_or(Ok(None), |pack| pack.tag_message(parse_id(&ref_move.to)?))
    }

    /// Of a commit that GitHub has already, this is only the subject.
    pub(crate) async fn message(&mut self, commit: Id) -> Result<String, Refusal> {
        match self.objects.pack.map_or(Ok(None), |pack| pack.commit_message(commit))? {
            Some(message) => Ok(message),
            None => Ok(self.objects.commit(commit).await?.subject.clone()),
        }
    }

    /// In order of path. A merge has only those that are in none of its parents, against the first parent.
    pub(crate) async fn files(&mut self, commit: Id, most: usize) -> Result<Vec<File>, Refusal> {
        let trees = own_and_parents(&mut self.objects, commit).await?;
        let mut changed = differences(&mut self.objects, &trees, most, |_, _, it| is_original(it)).await?;
        changed.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(changed
            .into_iter()
            .map(|(path, versions)| File { path, old: versions[1], new: versions[0] })
            .collect())
    }

    /// Asks GitHub, all at once, for the contents of these files that did not come with the push.
    pub(crate) async fn fetch(&mut self, files: &[File]) {
        let versions =
            files.iter().filter(|file| file.changes_content()).flat_map(|file| [file.old, file.new]);
        let is_missing = |id: &Id| self.packed(*id).is_none() && !self.fetched.contains_key(id);
        let mut ids: Vec<_> =
            versions.flatten().filter(Entry::is_blob).map(|it| it.id).filter(is_missing).collect();
        ids.truncate(if self.fetched_bytes < MOST_BYTES { MOST_FETCHED - self.fetched.len() } else { 0 });
        let (api, repository) = (self.objects.sources.api, self.repository);
        let fetch = |id| async move {
            let blob = api.find(&format!("/repos/{repository}/git/blobs/{id}")).await.ok().flatten();
            (id, blob.and_then(|blob| decode_base64(&blob["content"])).map(Arc::<[u8]>::from))
        };
        for (id, content) in join_all(ids.into_iter().map(fetch)).await {
            self.fetched_bytes += content.as_ref().map_or(0, |content| content.len());
            self.fetched.insert(id, content);
        }
    }

    /// One version of a file, unless it is too large or has not been fetched. An absent one is empty.
    pub(crate) async fn content(&mut self, version: Option<Entry>) -> Result<Option<Arc<[u8]>>, Refusal> {
        let content = match version {
            None => Some(Arc::default()),
            Some(Entry { id, .. }) if version.is_some_and(|entry| entry.is_blob()) => {
                self.packed(id).or_else(|| self.fetched.get(&id)?.clone())
            }
            Some(Entry { id, .. }) => Some(format!("Subproject commit {id}\n").into_bytes().into()),
        };
        self.objects.step(content.as_ref().map_or(0, |content| content.len())).await?;
        Ok(content)
    }

    fn packed(&self, id: Id) -> Option<Arc<[u8]>> {
        self.objects.pack?.blob(id)
    }
}

impl File {
    /// Otherwise only its mode changes.
    pub(crate) fn changes_content(&self) -> bool {
        self.old.map(|old| old.id) != self.new.map(|new| new.id)
    }
}

const MOST_FETCHED: usize = 300;
const MOST_BYTES: usize = 8 << 20;
