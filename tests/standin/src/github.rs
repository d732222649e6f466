//! What the stand-in holds.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use sandbox_tests::TOKEN;

use crate::message::Request;
use crate::rest::model::Model;
use crate::{app, git, rest};

/// Everything that the parts of the stand-in share.
pub struct GitHub {
    pub model: Mutex<Model>,
    /// A folder for bare repositories and other files.
    pub directory: PathBuf,
    pub app: app::State,
    pub git: git::State,
    pub answered: AtomicU64,
}

impl GitHub {
    pub fn new(directory: PathBuf) -> Self {
        let model = Mutex::new(rest::seed::model());
        Self { model, directory, app: app::State::default(), git: git::State::default(), answered: 1.into() }
    }

    /// Whether the request carries the real token, or one that the App was given.
    pub fn is_authenticated(&self, request: &Request) -> bool {
        request.credential().is_some_and(|token| token == TOKEN || self.app.accepts(&token))
    }
}
