//! What one agent's calls share, whichever protocol carries them.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Instant;

use parking_lot::Mutex;
use sandbox_common::secrets::Scanner;
use sandbox_common::tips::Tips;
use sandbox_policies::Repository;
use sandbox_policies::call::{RepositoryId, Visibility};
use serde_json::Value;

use super::hosts::Hosts;
use super::signed::SignedUrls;

pub(crate) struct Context {
    pub(crate) hosts: Hosts,
    pub(crate) scanner: Scanner,
    pub(crate) signed: SignedUrls,
    pub(crate) tips: Tips,
    /// A rename or a transfer can go unnoticed behind an id for this long.
    pub(crate) repositories: Recent<RepositoryId, Repository, 60>,
    pub(crate) visibility: Recent<Repository, Visibility, 60>,
    /// Whether each repository is private, as far as strangers' text depends on that.
    pub(crate) is_private: Recent<Repository, bool, 600>,
    /// Whether each login can write to a repository.
    pub(crate) can_write: Recent<(Repository, String), bool, 600>,
    /// The repositories in which a stranger has been reported, so that one more would be no news.
    pub(crate) has_stranger: Recent<Repository, (), 600>,
    /// The objects that a dry run has made up, by their node ids, as a look-up would show them.
    pub(crate) dry_run_nodes: Mutex<HashMap<String, Value>>,
}

impl Context {
    pub(crate) fn new(hosts: Hosts) -> Self {
        let (scanner, signed, repositories, dry_run_nodes) = Default::default();
        let (visibility, is_private, can_write, has_stranger) = Default::default();
        Self {
            hosts,
            scanner,
            signed,
            tips: Tips::default(),
            repositories,
            visibility,
            is_private,
            can_write,
            has_stranger,
            dry_run_nodes,
        }
    }

    /// Learns from GitHub's description of the repository that was asked for as `asked`.
    pub(crate) fn learn_visibility(&self, asked: &Repository, described: &Value) -> Option<Visibility> {
        let name = Repository::parse(described["full_name"].as_str()?)?;
        let found = Visibility { name, is_private: described["private"].as_bool()? };
        self.is_private.learn(asked.clone(), &found.is_private);
        self.visibility.learn(asked.clone(), &found);
        Some(found)
    }
}

/// What GitHub has said in the last so many seconds.
pub(crate) struct Recent<K, V, const SECONDS: u64>(Mutex<HashMap<K, (V, Instant)>>);

impl<K: Hash + Eq, V: Clone, const SECONDS: u64> Recent<K, V, SECONDS> {
    pub(crate) fn learn(&self, key: K, value: &V) {
        let mut known = self.0.lock();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(key, (value.clone(), Instant::now()));
    }

    pub(crate) fn recall(&self, key: &K) -> Option<V> {
        self.recall_within(key, SECONDS)
    }

    pub(crate) fn recall_within(&self, key: &K, seconds: u64) -> Option<V> {
        let known = self.0.lock();
        known
            .get(key)
            .filter(|(_, learnt)| learnt.elapsed().as_secs() < seconds)
            .map(|(value, _)| value.clone())
    }
}

impl<K, V, const SECONDS: u64> Default for Recent<K, V, SECONDS> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

const REMEMBERED: usize = 10_000;
