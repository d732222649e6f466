//! What one agent's calls share, whichever protocol carries them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sandbox_common::secrets::Scanner;
use sandbox_policies::Repository;
use sandbox_policies::call::RepositoryId;
use serde_json::Value;

use super::hosts::Hosts;
use super::signed::SignedUrls;

pub(crate) struct Context {
    pub(crate) hosts: Hosts,
    pub(crate) scanner: Scanner,
    pub(crate) signed: SignedUrls,
    pub(crate) repositories: Repositories,
    /// The objects that a dry run has made up, by their node ids, as a look-up would show them.
    pub(crate) dry_run_nodes: Mutex<HashMap<String, Value>>,
}

impl Context {
    pub(crate) fn new(hosts: Hosts) -> Self {
        let (scanner, signed, repositories, dry_run_nodes) = Default::default();
        Self { hosts, scanner, signed, repositories, dry_run_nodes }
    }
}

/// The repositories that ids have lately stood for.
#[derive(Default)]
pub(crate) struct Repositories(Mutex<HashMap<RepositoryId, (Repository, Instant)>>);

impl Repositories {
    pub(crate) fn learn(&self, id: RepositoryId, repository: &Repository) {
        let mut known = self.0.lock();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(id, (repository.clone(), Instant::now()));
    }

    pub(crate) fn recall(&self, id: &RepositoryId) -> Option<Repository> {
        let known = self.0.lock();
        known.get(id).filter(|(_, learnt)| learnt.elapsed() < FRESH).map(|(repository, _)| repository.clone())
    }
}

/// How long a rename or a transfer can go unnoticed behind an id.
const FRESH: Duration = Duration::from_secs(60);
const REMEMBERED: usize = 10_000;
