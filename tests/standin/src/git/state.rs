//! What the git side keeps in memory.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;

#[derive(Default)]
pub struct State {
    pub seeding: Mutex<()>,
    /// What lies behind signed URLs, LFS objects included, by path.
    pub storage: Mutex<HashMap<String, Bytes>>,
}
