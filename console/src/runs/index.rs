//! What the thread that reads logs shares with those who ask about them.

use std::collections::HashMap;
use std::path::PathBuf;

use parking_lot::RwLock;
use sandbox_receipts::Trust;
use tokio::sync::watch;

use super::run::Run;

pub struct Shared {
    pub index: RwLock<Index>,
    pub keys: Vec<PathBuf>,
    pub state: PathBuf,
    pub changes: watch::Sender<()>,
}

#[derive(Default)]
pub struct Index {
    pub runs: HashMap<PathBuf, Run>,
    /// Count the changes to live runs, and to past ones.
    pub revisions: [u64; 2],
    /// How many logs have yet to be read.
    pub unread: usize,
    /// Why the index may be out of date.
    pub problem: Option<String>,
}

impl Shared {
    /// Read each time, since a first run or a rotation adds a key.
    pub fn trust(&self) -> sandbox_receipts::Result<Trust> {
        Trust::load(&self.keys, &self.state)
    }
}
