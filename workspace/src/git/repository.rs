//! Finds the repository of a working tree, as git would.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::settings;
use crate::files::folder::{DISK, Folder};
use crate::files::route::real_path;
use crate::files::stored::RawPath;
use crate::files::version::Hash;

/// A repository on the host.
#[derive(Clone)]
pub struct Repository {
    /// The git folder that its worktrees share.
    pub common: PathBuf,
    /// With the files that it includes.
    pub config: Config,
}

/// A working tree.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub tree: RawPath,
    /// Where its HEAD and index are, from the common folder: nothing, or `worktrees/NAME/`.
    pub prefix: String,
}

impl Repository {
    pub fn open(common: &Path, home: &Path) -> anyhow::Result<Self> {
        let config =
            Config::read_with_includes(&common.join("config"), home, Some(common), &Config::default())?;
        Ok(Self { common: common.to_owned(), config })
    }

    pub fn hash(&self) -> Hash {
        if self.config.value("extensions.objectformat") == Some("sha256") { Hash::Sha256 } else { Hash::Sha1 }
    }

    pub fn remotes(&self) -> Remotes {
        let urls = self.config.among(&["remote.*.url"]);
        urls.map(|url| (url.subsection.clone().unwrap_or_default(), settings::public_url(&url.value)))
            .collect()
    }

    pub fn folder(&self) -> Folder {
        Folder::trusted(&self.common)
    }

    /// Whether the repository, for its part, names this checkout's tree.
    pub fn claims(&self, checkout: &Checkout) -> bool {
        let claimed = match read_pointer(&self.common.join(&checkout.prefix).join("gitdir")) {
            Ok(Some(file)) => file.parent().map(Path::to_owned),
            _ => self.config.value("core.worktree").map(|tree| self.common.join(tree)),
        };
        claimed.is_some_and(|claimed| real_path(&claimed) == *checkout.tree)
    }

    /// The prefix of each of its checkouts.
    pub fn prefixes(&self) -> io::Result<Vec<String>> {
        let linked =
            self.folder().list("worktrees")?.into_iter().filter_map(|(name, _)| name.into_string().ok());
        Ok([String::new()].into_iter().chain(linked.map(|name| format!("worktrees/{name}/"))).collect())
    }
}

/// The common folder and the checkout of the working tree that starts at `tree`.
pub fn locate(tree: &Path) -> Option<(PathBuf, Checkout)> {
    let own = git_folder_of(&tree.join(".git")).filter(|own| is_git_folder(own))?;
    let common = common_of(&own);
    let prefix = match own.strip_prefix(&common).ok()?.to_str()? {
        "" => String::new(),
        linked => format!("{linked}/"),
    };
    Some((common, Checkout { tree: tree.into(), prefix }))
}

/// Where a `.git` leads, be it a folder, a file or a link.
pub fn git_folder_of(dot_git: &Path) -> Option<PathBuf> {
    let target = if dot_git.is_file() { read_pointer(dot_git).ok()?? } else { dot_git.to_owned() };
    target.canonicalize().ok()
}

/// Whether git takes this folder for a repository's own.
pub fn is_git_folder(folder: &Path) -> bool {
    let head = folder.join("HEAD");
    let is_head = match DISK.kind(&head) {
        Some(FileType::Symlink) => DISK.read_link(&head).is_ok_and(|target| target.starts_with("refs")),
        _ => DISK.text(&head).is_ok_and(|head| {
            head.strip_prefix("ref:").is_some_and(|name| name.trim_start().starts_with("refs/"))
                || head.as_bytes().get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
        }),
    };
    is_head && ["objects", "refs"].iter().all(|name| common_of(folder).join(name).exists())
}

pub fn common_of(git_folder: &Path) -> PathBuf {
    read_pointer(&git_folder.join("commondir"))
        .ok()
        .flatten()
        .map_or_else(|| git_folder.into(), |it| real_path(&it))
}

/// The place that a `.git`, `gitdir` or `commondir` file names, which may be relative to the file.
pub fn read_pointer(file: &Path) -> io::Result<Option<PathBuf>> {
    let contents = Folder::trusted("").read(file)?;
    Ok(contents.zip(file.parent()).map(|(contents, folder)| folder.join(pointed(&contents))))
}

/// The path in the text of such a file.
pub fn pointed(contents: &[u8]) -> &Path {
    let mut place = contents.strip_prefix(b"gitdir: ").unwrap_or(contents);
    while let [rest @ .., b'\n' | b'\r'] = place {
        place = rest;
    }
    OsStr::from_bytes(place).as_ref()
}

/// The top of the working tree that `folder` is in.
pub fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|tree| locate(tree).is_some())
}

/// Each remote's name and URL.
type Remotes = Vec<(String, String)>;

/// The top of the repository that `folder` is in, and its remotes.
pub fn remote_urls(folder: &Path, home: &Path) -> anyhow::Result<Option<(PathBuf, Remotes)>> {
    let Some((common, checkout)) = folder.ancestors().find_map(locate) else { return Ok(None) };
    Ok(Some((checkout.tree.0, Repository::open(&common, home)?.remotes())))
}

/// Where a run keeps its private files for the repository in `git_folder`. git ignores the place, and it is on
/// the repository's file system, so that files can be linked and moved.
pub fn private_folder(git_folder: &Path, run: &str) -> PathBuf {
    git_folder.join(PRIVATE).join(run)
}

/// Makes a private folder. `false` if the repository is not ours to write.
pub fn create_private(folder: &Path) -> io::Result<bool> {
    use io::ErrorKind::{AlreadyExists, NotFound, PermissionDenied, ReadOnlyFilesystem};
    let mut attempts = 0..10;
    loop {
        return match std::fs::create_dir_all(folder) {
            Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) => Ok(false),
            // Another run ended just now, and removed the empty folders above.
            Err(error) if matches!(error.kind(), NotFound | AlreadyExists) && attempts.next().is_some() => {
                continue;
            }
            outcome => outcome.map(|()| true),
        };
    }
}

/// Removes a private folder, and those above it that were made for it and that no other run uses.
pub fn discard(folder: &Path) {
    crate::files::folder::remove_all(folder);
    let _ = folder.ancestors().skip(1).take(2).try_for_each(std::fs::remove_dir);
}

/// The name, in a git folder, of the folder that holds the runs' private folders.
pub const PRIVATE: &str = "sandbox";
