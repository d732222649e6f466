//! Failures that name the step, its cause and the fix.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A step of the runner failed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("cannot {step}: {cause}{}", .fix.as_ref().map(|fix| format!("\n  fix: {fix}")).unwrap_or_default())]
pub struct Error {
    /// What was being done, as a phrase that follows "cannot".
    pub step: String,
    /// What the system said.
    pub cause: String,
    /// What the user can do about it.
    pub fix: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(step: impl Display, cause: impl Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string(), fix: None }
    }

    pub(crate) fn with_fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}

/// Names the step that a system call belongs to.
pub(crate) trait During<T> {
    fn during(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(step, cause.into()))
    }
}

/// Explains why the kernel gave us no namespaces, or none that we may use.
pub(crate) fn no_namespaces(error: Error) -> Error {
    let setting = |name: &str| fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default();
    let in_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists());
    error.with_fix(if setting("user/max_user_namespaces").trim() == "0" {
        "user namespaces are switched off: `sudo sysctl user.max_user_namespaces=16384`"
    } else if setting("kernel/unprivileged_userns_clone").trim() == "0" {
        "only root may make user namespaces: `sudo sysctl kernel.unprivileged_userns_clone=1`, or use `sudo`"
    } else if in_container {
        "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
         --security-opt systempaths=unconfined`"
    } else if setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1" {
        "AppArmor restricts user namespaces: `sandbox doctor --apparmor-profile | sudo tee \
         /etc/apparmor.d/sandbox && sudo apparmor_parser -r /etc/apparmor.d/sandbox`, or use `sudo`"
    } else {
        "this needs Linux 5.15 or later with user namespaces, and cannot run inside another sandbox"
    })
}
