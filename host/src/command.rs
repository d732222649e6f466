//! Commands that run on the host after the agent has started. None may be the agent's.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// Makes commands that run nothing which an agent wrote. It cannot be had without saying what that is.
#[derive(Clone, Debug)]
pub struct HostCommands {
    writable: Arc<[PathBuf]>,
}

/// Why a command is not run.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("the command is empty")]
    Empty,
    #[error("the agent can write {}: keep it outside the workspace", .0.display())]
    Writable(PathBuf),
    #[error(transparent)]
    Path(#[from] env::JoinPathsError),
}

impl HostCommands {
    /// For a process whose agent can write these folders.
    pub fn new(writable: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            writable: writable.into_iter().map(|folder| folder.canonicalize().unwrap_or(folder)).collect(),
        }
    }

    /// For a process that starts no agent.
    pub fn without_agent() -> Self {
        Self::new([])
    }

    /// A program with its arguments, set up so that nothing which the agent wrote is run in its place.
    ///
    /// An activated virtual environment, for one, puts a folder of the workspace first on `PATH`.
    pub fn command(&self, words: &[String]) -> Result<Command, CommandError> {
        let (program, arguments) = words.split_first().ok_or(CommandError::Empty)?;
        let program = expand_home(program);
        let folders = env::var_os("PATH").unwrap_or_default();
        let folders: Vec<_> =
            env::split_paths(&folders).filter(|it| it.is_absolute() && !self.is_writable(it)).collect();

        let found =
            folders.iter().map(|folder| folder.join(&program)).find(|file| file.symlink_metadata().is_ok());
        let is_separator = |character: char| character.is_whitespace() || "'\"`;&|<>()=".contains(character);
        let named = words.iter().flat_map(|word| word.split(is_separator).chain([word.as_str()]));
        let mut files = named.map(expand_home).chain(found).filter(|file| file.is_absolute());
        if let Some(file) = files.find(|file| self.is_writable(file)) {
            return Err(CommandError::Writable(file));
        }
        let mut command = Command::new(program);
        command.args(arguments).current_dir("/").env("PATH", env::join_paths(folders)?);
        Ok(command)
    }

    /// Whether the agent can change what `path` leads to: the file itself, or a link on the way.
    /// A file that is missing just now counts too, and so does a link to one: the agent could be about to make it.
    fn is_writable(&self, path: &Path) -> bool {
        path.ancestors().any(|step| match step.canonicalize() {
            Ok(step) => self.writable.iter().any(|folder| step.starts_with(folder)),
            Err(_) => step.is_symlink() && !step.exists() && !self.writable.is_empty(),
        })
    }
}

/// Where `file = "PATH"` leads.
pub fn secret_path(typed: &str) -> PathBuf {
    let path = expand_home(typed);
    std::path::absolute(&path).unwrap_or(path)
}

fn expand_home(typed: &str) -> PathBuf {
    typed.strip_prefix("~/").zip(env::home_dir()).map_or_else(|| typed.into(), |(rest, home)| home.join(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_in_a_writable_folder_is_not_run_even_as_an_argument() {
        let workspace = tempfile::tempdir().unwrap();
        let words = ["sh".into(), "-c".into(), format!("cat {}/token", workspace.path().display())];
        let guarded = HostCommands::new([workspace.path().to_owned()]);
        assert!(matches!(guarded.command(&words), Err(CommandError::Writable(_))));
        assert!(guarded.command(&words[..1]).is_ok());
        assert!(HostCommands::without_agent().command(&words).is_ok());
    }
}
