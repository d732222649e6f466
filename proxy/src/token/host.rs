//! Commands that the policy names run on the host, after the agent has started. None may be the agent's.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::RwLock;

static WRITABLE: RwLock<Vec<PathBuf>> = RwLock::new(Vec::new());

/// Names the folders that an agent of this process can write.
pub fn distrust(writable: impl IntoIterator<Item = PathBuf>) {
    WRITABLE.write().extend(writable.into_iter().map(|folder| folder.canonicalize().unwrap_or(folder)));
}

/// A program with its arguments, set up so that nothing which the agent wrote is run in its place.
///
/// An activated virtual environment, for one, puts a folder of the workspace first on `PATH`.
pub fn host_command(words: &[String]) -> Result<Command, String> {
    let (program, arguments) = words.split_first().ok_or("the command is empty")?;
    let program = super::source::expand_home(program);
    let folders = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> =
        env::split_paths(&folders).filter(|it| it.is_absolute() && !is_writable(it)).collect();

    let found =
        folders.iter().map(|folder| folder.join(&program)).find(|file| file.symlink_metadata().is_ok());
    let is_separator = |character: char| character.is_whitespace() || "'\"`;&|<>()=".contains(character);
    let named = words.iter().flat_map(|word| word.split(is_separator).chain([word.as_str()]));
    let mut files = named.map(super::source::expand_home).chain(found).filter(|file| file.is_absolute());
    if let Some(file) = files.find(|file| is_writable(file)) {
        return Err(format!("the agent can write {}: keep it outside the workspace", file.display()));
    }
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/");
    command.env("PATH", env::join_paths(folders).map_err(|error| error.to_string())?);
    Ok(command)
}

/// Whether the agent can change what `path` leads to: the file itself, or a link on the way.
/// A file that is missing just now counts too, and so does a link to one: the agent could be about to make it.
fn is_writable(path: &Path) -> bool {
    let writable = WRITABLE.read();
    path.ancestors().any(|step| match step.canonicalize() {
        Ok(step) => writable.iter().any(|folder| step.starts_with(folder)),
        Err(_) => step.is_symlink() && !step.exists() && !writable.is_empty(),
    })
}
