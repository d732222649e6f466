//! Mounts that are made and taken off while the command runs.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::error::{During, Error, Result};

/// Shows the command one file or folder in the place of another. All paths are as they are inside.
pub struct Covers(pub(crate) Channel);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Cover { source: OsString, target: OsString },
    Mirror { source: OsString, target: OsString },
    Keep { source: OsString, target: OsString },
    Uncover(OsString),
    WasReached(OsString),
    End(Error),
}

impl Covers {
    /// Mounts `source`, writable, on `target`. The mount follows the target if the host renames that.
    pub fn cover(&self, source: &Path, target: &Path) -> Result<()> {
        self.ask(&Request::Cover { source: source.into(), target: target.into() }).map(drop)
    }

    /// Shows at `target` too whatever is at `source`, with no more rights than it has there.
    pub fn mirror(&self, source: &Path, target: &Path) -> Result<()> {
        self.ask(&Request::Mirror { source: source.into(), target: target.into() }).map(drop)
    }

    /// Mounts `source` on the file `target` now, unless it is covered, and again whenever the host replaces it.
    pub fn keep(&self, source: &Path, target: &Path) -> Result<()> {
        self.ask(&Request::Keep { source: source.into(), target: target.into() }).map(drop)
    }

    /// Undoes [`Self::cover`] and [`Self::keep`].
    pub fn uncover(&self, target: &Path) -> Result<()> {
        self.ask(&Request::Uncover(target.into())).map(drop)
    }

    /// Whether a file that is kept covered was opened in a moment without its cover.
    pub fn was_reached(&self, target: &Path) -> Result<bool> {
        self.ask(&Request::WasReached(target.into()))
    }

    /// Ends the sandbox, since `step` is no longer possible. The run fails with that message.
    pub fn end(&self, step: &str, cause: &str) {
        let _ = self.ask(&Request::End(Error::new(step, cause)));
    }

    fn ask(&self, request: &Request) -> Result<bool> {
        self.0.send(request, &[]).and_then(|()| self.0.receive()).during("reach the sandbox")?.0
    }
}
