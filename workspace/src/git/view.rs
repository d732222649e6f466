//! The git folder that the agent sees in place of the host's.
//!
//! It has copies of the refs and the index, a configuration without credentials, and no hooks. The
//! host's objects are lent read-only, as alternates, so no `git gc` inside can lose one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::config::Config;
use super::discover::{Checkout, Repository, is_shared_index};
use super::disk::{self, Copying, raw_path};
use super::host::Host;
use super::refs::{LogEntry, Refs, STASH, STASH_LOG};
use super::settings;
use crate::layout::Layout;

/// A view, and what it held at the start: the import carries over the difference.
#[derive(Serialize, Deserialize)]
pub struct View {
    /// The common git folder that it covers.
    #[serde(with = "raw_path")]
    pub host: PathBuf,
    /// The run's private folder, with the view in it.
    #[serde(with = "raw_path")]
    pub folder: PathBuf,
    pub refs: Refs,
    pub stash: Vec<LogEntry>,
    pub shallow: String,
    /// The values of [`IMPORTED_SETTINGS`].
    pub settings: BTreeMap<String, String>,
    pub checkouts: Vec<CheckoutView>,
    /// An index can be megabytes long, so it is copied while the sandbox is built.
    #[serde(skip)]
    pub copying: Vec<Copying>,
}

/// How one working tree stood at the start.
#[derive(Serialize, Deserialize)]
pub struct CheckoutView {
    #[serde(with = "raw_path")]
    pub tree: PathBuf,
    #[serde(with = "raw_path")]
    pub subfolder: PathBuf,
    pub head: String,
    /// The inode of the view's copy of the index.
    pub index: Option<u64>,
    /// Those of [`UNDER_WAY`] that existed.
    pub under_way: Vec<String>,
}

impl View {
    /// Makes the view and mounts it. `None` if the agent is not to change the repository.
    pub fn create(repository: &Repository, run: &str, layout: &mut Layout) -> anyhow::Result<Option<Self>> {
        let host = &repository.common;
        let folder = disk::private_folder(host, run);
        let is_writable = repository.checkouts.iter().any(|checkout| layout.is_writable(&checkout.tree));
        if !is_writable || !disk::create_private(&folder.join(VIEW))? {
            return Ok(None);
        }
        let mut view = Self {
            host: host.clone(),
            folder,
            refs: Refs::default(),
            stash: Vec::new(),
            shallow: String::new(),
            settings: BTreeMap::new(),
            checkouts: Vec::new(),
            copying: Vec::new(),
        };
        view.fill(repository, layout).inspect_err(|_| disk::discard(&view.folder))?;
        layout.cover(host, &view.path());
        Ok(Some(view))
    }

    /// Shows the host's own git folder, read-only and without its credentials.
    pub fn show_read_only(repository: &Repository, layout: &mut Layout) -> anyhow::Result<()> {
        layout.freeze(&repository.common);
        layout.empty(&repository.common.join("logs"));
        layout
            .replace(&repository.common.join("config"), settings::for_agent(&repository.config).to_string());
        for checkout in &repository.checkouts {
            let folder = repository.common.join(&checkout.subfolder);
            // These record the addresses that were pulled from, as they were typed.
            layout.empty(&folder.join("logs"));
            layout.replace(&folder.join("FETCH_HEAD"), "");
            let file = folder.join("config.worktree");
            layout.replace(&file, settings::for_agent(&Config::read(&file)?).to_string());
        }
        Ok(())
    }

    /// The view itself, on the host.
    pub fn path(&self) -> PathBuf {
        self.folder.join(VIEW)
    }

    /// The host's index as it was at the start, for the checkout at this position.
    pub fn starting_index(&self, position: usize) -> PathBuf {
        self.folder.join(format!("index-{position}"))
    }

    fn fill(&mut self, repository: &Repository, layout: &mut Layout) -> anyhow::Result<()> {
        let (host, view) = (self.host.clone(), self.path());
        // Refs in a reftable need git to read them. The view always keeps its own in files.
        let has_reftable = repository.config.value("extensions.refstorage") == Some("reftable");
        let commands = layout.commands();
        let head = |folder: &Path| match has_reftable {
            true => Host(folder.to_owned(), commands.clone()).head(),
            false => Ok(disk::read_text(&folder.join("HEAD"))?),
        };

        self.refs =
            if has_reftable { Host(host.clone(), commands.clone()).refs()? } else { Refs::read(&host)? };
        for name in ["shallow", "info/exclude", "info/attributes", STASH_LOG] {
            disk::copy(&host.join(name), &view.join(name))?;
        }
        self.shallow = disk::read_text(&view.join("shallow"))?;
        self.stash = LogEntry::read_all(&view.join(STASH_LOG))?;
        if self.stash.is_empty() {
            self.refs.0.remove(STASH);
        }
        self.refs.write(&view)?;

        let config = settings::for_agent(&repository.config);
        self.settings = imported_settings(&config);
        fs::write(view.join("config"), config.to_string())?;
        fs::write(view.join("HEAD"), head(&host)? + "\n")?;
        disk::write(&view.join(ALTERNATES), lend_objects(&host, layout)?)?;
        for checkout in &repository.checkouts {
            self.add_checkout(checkout, head(&host.join(&checkout.subfolder))?)?;
            let dot_git = checkout.tree.join(".git");
            if dot_git != host {
                layout.freeze(&dot_git);
            }
        }
        Ok(())
    }

    fn add_checkout(&mut self, checkout: &Checkout, head: String) -> anyhow::Result<()> {
        let (from, to) = (self.host.join(&checkout.subfolder), self.path().join(&checkout.subfolder));
        if from != self.host {
            disk::write(&to.join("HEAD"), format!("{head}\n"))?;
        }
        let (mut under_way, mut index) = (Vec::new(), None);
        for name in disk::names(&from)? {
            let (source, target) = (from.join(&name), to.join(&name));
            match name.to_str().unwrap_or_default() {
                "index" => {
                    // git replaces an index and never edits it, so a link keeps this version.
                    let kept = self.starting_index(self.checkouts.len());
                    fs::hard_link(&source, &kept).or_else(|_| disk::copy_with_time(&source, &kept))?;
                    let (copying, inode) = Copying::begin(&kept, &target)?;
                    self.copying.push(copying);
                    index = Some(inode);
                }
                "commondir" | "gitdir" => disk::copy(&source, &target)?,
                "info" => disk::copy(&source.join("sparse-checkout"), &target.join("sparse-checkout"))?,
                "config.worktree" => {
                    fs::write(target, settings::for_agent(&Config::read(&source)?).to_string())?
                }
                name if UNDER_WAY.contains(&name) => {
                    disk::copy(&source, &target)?;
                    under_way.push(name.to_owned());
                }
                _ if is_shared_index(&name) => disk::copy_with_time(&source, &target)?,
                _ => {}
            }
        }
        let Checkout { tree, subfolder } = checkout;

        self.checkouts.push(CheckoutView {
            tree: tree.clone(),
            subfolder: subfolder.clone(),
            head,
            index,
            under_way,
        });
        Ok(())
    }
}

/// The settings that the import looks at, by key.
pub fn imported_settings(config: &Config) -> BTreeMap<String, String> {
    config.among(IMPORTED_SETTINGS).map(|setting| (setting.key(), setting.value.clone())).collect()
}

/// The object folders that an alternates file names.
pub fn alternates(objects: &Path) -> std::io::Result<Vec<PathBuf>> {
    let listing = disk::read(&objects.join("info/alternates"))?.unwrap_or_default();
    let lines =
        listing.split(|byte| *byte == b'\n').filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    Ok(lines.map(|line| objects.join(OsStr::from_bytes(line))).collect())
}

/// An alternates file that names these object folders.
pub fn alternates_file(folders: &[PathBuf]) -> Vec<u8> {
    folders.iter().flat_map(|folder| [folder.as_os_str().as_bytes(), b"\n"]).flatten().copied().collect()
}

/// Mounts the repository's objects, and those that it borrows, and returns the view's alternates.
fn lend_objects(common: &Path, layout: &mut Layout) -> anyhow::Result<Vec<u8>> {
    let inside = |path: &Path| Path::new(LENT).join(path.strip_prefix("/").unwrap_or(path));
    let mut waiting = vec![common.join("objects")];
    let mut lent = Vec::new();
    while let Some(objects) = waiting.pop() {
        let Ok(objects) = objects.canonicalize() else { continue };
        let target = inside(&objects);
        if lent.contains(&target) {
            continue;
        }
        layout.lend(&target, &objects);
        let borrowed = alternates(&objects)?;
        if !borrowed.is_empty() {
            // It names places on the host. The view's own file lists them all as they are inside.
            layout.add_file(target.join("info/alternates"), "");
        }
        // git-lfs looks for files beside each alternate.
        let large_files = objects.with_file_name("lfs/objects");
        if let Ok(real) = large_files.canonicalize() {
            layout.lend(&inside(&large_files), &real);
        }
        waiting.extend(borrowed);
        lent.push(target);
    }
    Ok(alternates_file(&lent))
}

/// The files of a merge, a rebase or the like that is under way.
const UNDER_WAY: &[&str] = &[
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];
const IMPORTED_SETTINGS: &[&str] = &["branch.*.remote", "branch.*.merge", "submodule.*.url"];
/// Inside, a lent folder has its path on the host under this one.
pub const LENT: &str = "/run/sandbox/host";
pub const ALTERNATES: &str = "objects/info/alternates";
const VIEW: &str = "view";
