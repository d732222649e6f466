//! Finds, without walking the tree, the repositories that the host's git is likely to open: those
//! at the shared folders and one level below, with their worktrees and submodules.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::config::Config;
use super::journal::Record;
use super::{disk, index, settings};
use crate::layout::Layout;
use sandbox_common::text::remark;

/// What is to be covered.
#[derive(Default)]
pub struct Discovery {
    /// The repositories with a checkout that the agent can see.
    pub repositories: Vec<Repository>,
    /// The repository of the working directory, whose top may lie above what the agent can see.
    pub own: Option<Repository>,
    pub vacancies: Vec<Vacancy>,
    visited: HashSet<PathBuf>,
}

/// A repository on the host.
pub struct Repository {
    /// The git folder that its worktrees share.
    pub common: PathBuf,
    pub config: Config,
    pub checkouts: Vec<Checkout>,
}

/// A working tree.
pub struct Checkout {
    pub tree: PathBuf,
    /// Where its HEAD and index are, under the common folder: nothing, or `worktrees/NAME`.
    pub subfolder: PathBuf,
}

/// A place without a repository, where the host's git would open one at once.
pub enum Vacancy {
    /// A folder that has files but no `.git`.
    GitFolder(PathBuf),
    /// The empty folder of a submodule, and the common folder of the repository above.
    Submodule { tree: PathBuf, parent: PathBuf },
}

impl Discovery {
    /// Looks at the folders that `layout` shares. `running` are the other runs now under way.
    pub fn of(layout: &Layout, running: &[Record]) -> anyhow::Result<Self> {
        let mut found = Self::default();
        for root in layout.writable().iter().chain(layout.readable()) {
            found.visit(root, true, layout, running)?;
        }
        let Some(workspace) = layout.workspace() else { return Ok(found) };

        found.own = workspace.ancestors().find_map(|tree| Repository::open(tree, layout.home()).ok()?);
        if let Some(own) = &found.own
            && let Some(Checkout { tree, subfolder }) = own.checkouts.first()
            && !layout.is_visible(tree)
        {
            if tree != layout.home() {
                remark(format_args!("git will not work inside: its repository starts at {}", tree.display()));
            }
            let (common, submodules) =
                (own.common.clone(), own.submodules(tree, subfolder).unwrap_or_default());
            found.visit_submodules(submodules, &common, layout, running)?;
        }

        let entries: Vec<_> =
            fs::read_dir(workspace).into_iter().flatten().take(MOST_ENTRIES).flatten().collect();
        // In an empty folder, a placeholder would make `git clone URL .` fail.
        if !entries.is_empty() && is_vacant(workspace) {
            found.vacancies.push(Vacancy::GitFolder(workspace.join(".git")));
        }
        for entry in entries {
            if entry.file_type()?.is_dir() && entry.file_name() != ".git" {
                found.visit(&entry.path(), false, layout, running)?;
            }
        }
        Ok(found)
    }

    fn visit(
        &mut self,
        tree: &Path,
        is_root: bool,
        layout: &Layout,
        running: &[Record],
    ) -> anyhow::Result<()> {
        if !layout.is_visible(tree) || !self.visited.insert(tree.to_owned()) {
            return Ok(());
        }
        let Some((common, subfolder)) = locate(tree) else { return Ok(()) };
        // Another agent may be writing this repository right now, so it is no more ours than theirs.
        let is_theirs = |path: &Path| running.iter().any(|run| run.is_writable(path) && !run.covers(&common));
        if is_theirs(tree) || is_theirs(&common) {
            return Ok(());
        }

        let config = Repository::config(&common, layout.home())?;
        let mut repository = Repository { common, config, checkouts: Vec::new() };
        // A stray `.git` file must not bring in a repository from elsewhere on the host.
        if !is_root && !layout.is_visible(&repository.common) && !repository.claims(tree, &subfolder) {
            return Ok(());
        }
        let submodules = repository.submodules(tree, &subfolder)?;
        let (common, worktrees) = (repository.common.clone(), repository.worktrees()?);
        let checkout = Checkout { tree: tree.to_owned(), subfolder };
        match self.repositories.iter_mut().find(|known| known.common == common) {
            Some(known) if known.checkouts.iter().any(|other| other.subfolder == checkout.subfolder) => {}
            Some(known) => known.checkouts.push(checkout),
            None => {
                repository.checkouts.push(checkout);
                self.repositories.push(repository);
            }
        }
        worktrees.iter().try_for_each(|tree| self.visit(tree, false, layout, running))?;
        self.visit_submodules(submodules, &common, layout, running)
    }

    fn visit_submodules(
        &mut self,
        trees: Vec<PathBuf>,
        parent: &Path,
        layout: &Layout,
        running: &[Record],
    ) -> anyhow::Result<()> {
        for tree in trees {
            if !is_vacant(&tree) {
                self.visit(&tree, false, layout, running)?;
            } else if layout.is_exposed(&tree) && layout.resolve(&tree).is_ok_and(|real| real == tree) {
                self.vacancies.push(match disk::names(&tree)?.is_empty() {
                    true => Vacancy::Submodule { tree, parent: parent.to_owned() },
                    false => Vacancy::GitFolder(tree.join(".git")),
                });
            }
        }
        Ok(())
    }
}

impl Repository {
    /// The repository whose working tree starts at `tree`, if there is one.
    fn open(tree: &Path, home: &Path) -> anyhow::Result<Option<Self>> {
        let Some((common, subfolder)) = locate(tree) else { return Ok(None) };
        let checkouts = vec![Checkout { tree: tree.to_owned(), subfolder }];
        Ok(Some(Self { config: Self::config(&common, home)?, common, checkouts }))
    }

    fn config(common: &Path, home: &Path) -> anyhow::Result<Config> {
        Config::read_with_includes(&common.join("config"), home, Some(common), &Config::default())
    }

    /// Whether the repository, for its part, names `tree` as this checkout.
    fn claims(&self, tree: &Path, subfolder: &Path) -> bool {
        let claimed = match disk::read_pointer(&self.common.join(subfolder).join("gitdir")) {
            Ok(Some(file)) => file.parent().map(Path::to_owned),
            _ => self.config.value("core.worktree").map(|tree| self.common.join(tree)),
        };
        claimed.and_then(|claimed| claimed.canonicalize().ok()).is_some_and(|claimed| claimed == tree)
    }

    fn worktrees(&self) -> anyhow::Result<Vec<PathBuf>> {
        let folder = self.common.join("worktrees");
        let tree = |name| {
            let file = disk::read_pointer(&folder.join(name).join("gitdir")).ok()??;
            file.parent()?.canonicalize().ok()
        };
        Ok(disk::names(&folder)?.into_iter().filter_map(tree).collect())
    }

    fn submodules(&self, tree: &Path, subfolder: &Path) -> anyhow::Result<Vec<PathBuf>> {
        let id_length = if self.config.value("extensions.objectformat") == Some("sha256") { 32 } else { 20 };
        let folder = self.common.join(subfolder);
        let mut trees = Vec::new();
        for name in disk::names(&folder)? {
            if name == "index" || is_shared_index(&name) {
                let file = folder.join(name);
                let paths = index::submodules(&file, id_length)
                    .with_context(|| format!("cannot read the git index {}", file.display()))?;
                trees.extend(paths.iter().map(|path| tree.join(path)));
            }
        }
        Ok(trees)
    }
}

/// Each remote's name and URL.
type Remotes = Vec<(String, String)>;

/// The top of the repository that `folder` is in, and its remotes.
pub fn remote_urls(folder: &Path, home: &Path) -> anyhow::Result<Option<(PathBuf, Remotes)>> {
    let Some(tree) = folder.ancestors().find(|tree| locate(tree).is_some()) else { return Ok(None) };
    let Some(repository) = Repository::open(tree, home)? else { return Ok(None) };
    let remotes = repository.config.among(&["remote.*.url"]);
    let remotes =
        remotes.map(|url| (url.subsection.clone().unwrap_or_default(), settings::public_url(&url.value)));
    Ok(Some((tree.to_owned(), remotes.collect())))
}

/// A split index keeps most of its entries in files of this name.
pub fn is_shared_index(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"sharedindex.")
}

/// The common folder and the subfolder of the checkout at `tree`. A path with a symbolic link in it
/// cannot be covered, since the link could be replaced.
fn locate(tree: &Path) -> Option<(PathBuf, PathBuf)> {
    let dot_git = tree.join(".git");
    let is_file = fs::symlink_metadata(&dot_git).ok()?.is_file();
    if dot_git.canonicalize().ok()? != dot_git {
        return None;
    }
    let own = if is_file { disk::read_pointer(&dot_git).ok()??.canonicalize().ok()? } else { dot_git };
    let common = match disk::read_pointer(&own.join("commondir")).ok()? {
        Some(common) => common.canonicalize().ok()?,
        None => own.clone(),
    };
    let subfolder = own.strip_prefix(&common).ok()?.to_owned();
    (own.join("HEAD").is_file() && common.join("objects").is_dir()).then_some((common, subfolder))
}

/// Whether `tree` has no `.git`, or only another run's placeholder.
fn is_vacant(tree: &Path) -> bool {
    let dot_git = tree.join(".git");
    match fs::symlink_metadata(&dot_git) {
        Ok(found) => {
            found.is_dir()
                && disk::names(&dot_git).is_ok_and(|names| names.iter().all(|name| name == disk::PRIVATE))
        }
        Err(_) => true,
    }
}

/// How many entries of the working directory are looked at for repositories.
const MOST_ENTRIES: usize = 1000;
