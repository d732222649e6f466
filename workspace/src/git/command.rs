//! Runs the host's git on one of the host's repositories.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use sandbox_host::{CommandError, HostCommands};

/// A git folder whose configuration holds nothing of the agent's that could run a program.
#[derive(Clone)]
pub struct Git {
    pub folder: PathBuf,
    commands: HostCommands,
}

impl Git {
    pub fn new(folder: &Path, commands: &HostCommands) -> Self {
        Self { folder: folder.to_owned(), commands: commands.clone() }
    }

    /// The same, for the git folder of one checkout.
    pub fn within(&self, prefix: &str) -> Self {
        Self::new(&self.folder.join(prefix), &self.commands)
    }

    /// A git command that runs no hook and fetches nothing.
    pub fn run(&self, arguments: &[&str]) -> Invocation {
        let name = arguments.first().copied().unwrap_or_default().to_owned();
        // The agent may have left a `git` of its own in a folder on PATH.
        let command =
            self.commands.command(&["git".into()]).map(|command| self.configure(command, arguments));
        Invocation { command, name }
    }

    /// For each name that git can resolve, the object's id and kind.
    pub fn resolve(&self, names: &[String]) -> anyhow::Result<Vec<Option<(String, String)>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let listing = self
            .run(&["cat-file", "--buffer", "--batch-check=%(objecttype) %(objectname)"])
            .text(lines(names))?;
        let found = |line: &str| {
            let (kind, id) =
                line.split_once(' ').filter(|(kind, _)| ["commit", "tree", "blob", "tag"].contains(kind))?;
            Some((id.to_owned(), kind.to_owned()))
        };
        let found: Vec<_> = listing.lines().map(found).collect();
        ensure!(found.len() == names.len(), "git cat-file did not answer for each object");
        Ok(found)
    }

    /// The commits that lead to one of `tips` and to none of `known`, the newest `most` of them.
    pub fn history<S: AsRef<str>>(&self, tips: &[S], known: &[S], most: u32) -> anyhow::Result<Vec<String>> {
        if tips.is_empty() {
            return Ok(Vec::new());
        }
        let walk = self.run(&["rev-list", "--ignore-missing", &format!("--max-count={most}"), "--stdin"]);
        Ok(walk.text(range(tips, known))?.lines().map(str::to_owned).collect())
    }

    fn configure(&self, mut command: Command, arguments: &[&str]) -> Command {
        for (name, _) in env::vars_os() {
            let name_text = name.to_string_lossy();
            if name_text.starts_with("GIT_") && !name_text.starts_with("GIT_CONFIG_") {
                command.env_remove(name);
            }
        }
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env("GIT_DIR", &self.folder)
            .env("GIT_WORK_TREE", &self.folder);
        command.envs(
            ["GIT_NO_LAZY_FETCH", "GIT_NO_REPLACE_OBJECTS", "GIT_LITERAL_PATHSPECS"].map(|name| (name, "1")),
        );
        // In a group of its own, a second Ctrl-C does not cut an import short.
        command.env("LC_ALL", "C").process_group(0);
        command
    }
}

/// A git command, ready to run.
pub struct Invocation {
    command: Result<Command, CommandError>,
    name: String,
}

impl Invocation {
    /// Sets a variable.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.iter_mut().for_each(|command| _ = command.env(name, &value));
        self
    }

    /// Runs it in a working tree, with the user's filters.
    pub fn in_tree(mut self, tree: &Path) -> Self {
        self.command.iter_mut().for_each(|command| _ = command.current_dir(tree));
        self.with("GIT_WORK_TREE", tree)
    }

    /// Adds paths to the arguments.
    pub fn paths(mut self, paths: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        if let Ok(command) = &mut self.command {
            command.args(paths);
        }
        self
    }

    /// Its output, without the final line break.
    pub fn text(self, input: impl AsRef<[u8]>) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(input)?.trim_ascii_end()).into_owned())
    }

    /// Its output.
    pub fn bytes(self, input: impl AsRef<[u8]>) -> anyhow::Result<Vec<u8>> {
        // From a file, no amount of input and output can block on each other.
        let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
        file.write_all(input.as_ref())?;
        file.rewind()?;
        self.reading(file)
    }

    /// Its output, given a file as input.
    pub fn reading(self, input: File) -> anyhow::Result<Vec<u8>> {
        let output =
            self.command.context("cannot start git")?.stdin(input).output().context("cannot start git")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint =
            complaint.lines().find(|line| line.starts_with("fatal:")).or(complaint.lines().next());
        ensure!(
            output.status.success(),
            "git {} failed: {}",
            self.name,
            complaint.unwrap_or("it gave no reason")
        );
        Ok(output.stdout)
    }
}

/// The input of `rev-list --stdin`. We name what is known, since `--all` fails on any stray file among the refs.
pub fn range<S: AsRef<str>>(tips: &[S], known: &[S]) -> String {
    lines(tips) + &known.iter().flat_map(|id| ["^", id.as_ref(), "\n"]).collect::<String>()
}

pub fn lines(items: &[impl AsRef<str>]) -> String {
    items.iter().flat_map(|item| [item.as_ref(), "\n"]).collect()
}

const SETTINGS: &[&str] =
    &["core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never", "submodule.recurse=false"];
