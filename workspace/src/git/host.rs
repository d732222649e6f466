//! Runs the host's git on one of the host's repositories.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use sandbox_host::HostCommands;

use super::refs::Refs;

/// A git folder on the host, whose configuration the agent did not write.
pub struct Host(pub PathBuf, pub HostCommands);

impl Host {
    /// A git command that runs no hook and fetches nothing.
    pub fn git(&self, arguments: &[&str]) -> Invocation {
        let name = arguments.first().copied().unwrap_or_default().to_owned();
        // The agent may have left a `git` of its own in a folder on PATH.
        let command = self
            .1
            .command(&["git".into()])
            .map_err(|cause| cause.to_string())
            .map(|command| self.configure(command, arguments));
        Invocation { command, name }
    }

    fn configure(&self, mut command: Command, arguments: &[&str]) -> Command {
        for (name, _) in env::vars_os() {
            let name_text = name.to_string_lossy();
            if name_text.starts_with("GIT_") && !name_text.starts_with("GIT_CONFIG_") {
                command.env_remove(name);
            }
        }
        for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never"] {
            command.args(["-c", setting]);
        }
        command.args(arguments).current_dir(&self.0).env("GIT_DIR", &self.0).env("GIT_WORK_TREE", &self.0);
        // In a group of its own, a second Ctrl-C does not cut an import short.
        command
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("LC_ALL", "C")
            .process_group(0);
        command
    }

    /// The refs as they are now, however they are stored.
    pub fn refs(&self) -> anyhow::Result<Refs> {
        let format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
        let listing = self.git(&["for-each-ref", format]).text("")?;
        let refs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(Refs(refs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    /// `HEAD` as its file would give it.
    pub fn head(&self) -> anyhow::Result<String> {
        match self.git(&["symbolic-ref", "--quiet", "HEAD"]).text("") {
            Ok(branch) => Ok(format!("ref: {branch}")),
            Err(_) => self.git(&["rev-parse", "--verify", "HEAD"]).text(""),
        }
    }
}

/// A git command, ready to run.
pub struct Invocation {
    command: Result<Command, String>,
    name: String,
}

impl Invocation {
    /// Sets a variable.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.iter_mut().for_each(|command| _ = command.env(name, &value));
        self
    }

    /// Adds a path to the arguments.
    pub fn path(mut self, path: &Path) -> Self {
        self.command.iter_mut().for_each(|command| _ = command.arg(path));
        self
    }

    /// Its output, without the final newline.
    pub fn text(self, input: impl AsRef<[u8]>) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(input)?.trim_ascii_end()).into_owned())
    }

    /// Its output.
    pub fn bytes(self, input: impl AsRef<[u8]>) -> anyhow::Result<Vec<u8>> {
        // From a file, no amount of input and output can block on each other.
        let mut file =
            File::from(nix::sys::memfd::memfd_create("input", nix::sys::memfd::MFdFlags::MFD_CLOEXEC)?);
        file.write_all(input.as_ref())?;
        self.reading(file)
    }

    /// Its output, given a file as input.
    pub fn reading(self, mut input: File) -> anyhow::Result<Vec<u8>> {
        let mut command = self.command.map_err(|cause| anyhow!("cannot start git: {cause}"))?;
        let mut attempts = 0;
        loop {
            input.rewind()?;
            let output = command.stdin(input.try_clone()?).output().context("cannot start git")?;
            if output.status.success() {
                return Ok(output.stdout);
            }
            let complaint = String::from_utf8_lossy(&output.stderr);
            // An editor's own git command holds such locks for a moment.
            if !complaint.contains(".lock': File exists") || attempts == 20 {
                bail!(
                    "git {} failed: {}",
                    self.name,
                    complaint.lines().next().unwrap_or("it gave no reason")
                );
            }
            attempts += 1;
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
