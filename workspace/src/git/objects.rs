//! Brings the objects that the agent made or fetched to the host. Each is hashed anew, so none can pose as another.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::ZlibDecoder;

use super::command::Git;
use super::state::{is_id, text};
use crate::files::folder::{Folder, unless_missing};
use crate::files::version::{Both, Hash};

/// Imports from one git folder, again and again.
pub struct Objects {
    from: Folder,
    done: HashSet<PathBuf>,
}

impl Objects {
    pub fn new(from: Folder) -> Self {
        Self { from, done: HashSet::new() }
    }

    /// Imports what has come since the last time.
    pub fn import(&mut self, git: &Git) -> anyhow::Result<()> {
        let host = Folder::trusted(&git.folder);
        // Loose ones first: git packs an object before it removes the loose file.
        for (name, id) in loose(&self.from)? {
            self.copy(name, &host, |copy| is_object(copy, &id))?;
        }
        for (name, _) in self.from.list(PACKS)? {
            let pack = Path::new(PACKS).join(name);
            let has = |extension| self.from.kind(pack.with_extension(extension)).is_some();
            // One without an index is still arriving.
            if pack.extension() != Some("pack".as_ref()) || self.done.contains(&pack) || !has("idx") {
                continue;
            }
            if let Some(file) = self.from.file(&pack)?.filter(|_| host.kind(&pack).is_none()) {
                let promisor = has("promisor").then_some("--promisor");
                git.run(&["index-pack", "--stdin"]).paths(promisor).reading(file)?;
            }
            self.done.insert(pack);
        }
        // git-lfs names each file by its SHA-256, two folders deep.
        let mut large = vec![PathBuf::from("lfs/objects")];
        for _ in 0..3 {
            let inner = |folder: &PathBuf| {
                self.from
                    .list(folder)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|it| folder.join(it.0))
                    .collect::<Vec<_>>()
            };
            large = large.iter().flat_map(inner).collect();
        }
        for name in large {
            let id = name.file_name().unwrap_or_default().to_owned();
            self.copy(name, &host, |mut copy| {
                let mut hasher = Hash::Sha256.start();
                io::copy(&mut copy, &mut hasher).is_ok() && *id == *hex::encode(hasher.finish())
            })?;
        }
        // What `git rerere` has learnt, which is only ever read as the text of a conflict.
        for (conflict, _) in self.from.list("rr-cache")? {
            let folder = Path::new("rr-cache").join(conflict);
            let names = self.from.list(&folder)?;
            for (name, _) in names.iter().filter(|_| names.iter().any(|(name, _)| name == "postimage")) {
                let contents =
                    self.from.read(folder.join(name))?.filter(|_| host.kind(folder.join(name)).is_none());
                contents.iter().try_for_each(|contents| host.write(folder.join(name), contents))?;
            }
        }
        Ok(())
    }

    /// The copy is what is checked, since the agent could change the original afterwards.
    fn copy(&mut self, name: PathBuf, host: &Folder, is_sound: impl FnOnce(File) -> bool) -> io::Result<()> {
        if self.done.contains(&name) {
            return Ok(());
        }
        if let Some(mut source) = self.from.file(&name)?.filter(|_| host.kind(&name).is_none()) {
            // git removes old files of this name, should we crash.
            let draft = name.with_file_name(format!("tmp_obj_{}", sandbox_common::random::hex::<6>()));
            let copied = io::copy(&mut source, &mut host.create(&draft, 0o444)?).and_then(|_| {
                let is_sound = is_sound(File::open(host.path.join(&draft))?);
                if is_sound { host.rename(&draft, &name).map(|()| true) } else { Ok(false) }
            });
            if !matches!(copied, Ok(true)) {
                return host.remove(&draft).and(copied.map(drop));
            }
        }
        self.done.insert(name);
        Ok(())
    }
}

/// Links the host's objects into `pins`. The host's git does not know what a view still needs, and may prune it.
pub fn pin(host: &Folder, pins: &Folder) -> io::Result<()> {
    let packs = host.list(PACKS)?.into_iter().map(|(name, _)| Path::new(PACKS).join(name));
    for name in packs.chain(loose(host)?.into_iter().map(|(name, _)| name)) {
        let target = pins.path.join(&name);
        fs::create_dir_all(target.parent().unwrap_or(&target))?;
        // It may be there already, gone by now, or on a file system without links.
        let _ = unless_missing(fs::hard_link(host.path.join(&name), target));
    }
    Ok(())
}

/// The host's list of where history is cut, given the agent's. It is cut only where it is really missing: a false
/// cut would let `git gc` remove what lies behind it.
pub fn true_cuts(git: &Git, on_host: Option<&Vec<u8>>, inside: Option<&Vec<u8>>) -> Option<Vec<u8>> {
    let [on_host, inside] = [on_host, inside]
        .map(|it| BTreeSet::from_iter(it.map_or("", |it| text(it)).lines().filter(|it| is_id(it))));
    let is_cut = |id: &&&str| {
        let commit = || git.run(&["cat-file", "commit", id]).text("").unwrap_or_default();
        let is_missing = |parent: &str| git.run(&["cat-file", "-e", parent]).text("").is_err();
        on_host.contains(*id) && inside.contains(*id)
            || commit()
                .lines()
                .take_while(|line| !line.is_empty())
                .filter_map(|it| it.strip_prefix("parent "))
                .any(is_missing)
    };
    Some(on_host.union(&inside).filter(is_cut).flat_map(|id| [id, "\n"]).collect::<String>().into_bytes())
        .filter(|it| !it.is_empty())
}

/// The path and the id of each loose object.
fn loose(git_folder: &Folder) -> io::Result<Vec<(PathBuf, String)>> {
    let mut found = Vec::new();
    for (start, _) in git_folder.list("objects")?.into_iter().filter(|(name, _)| name.len() == 2) {
        let folder = Path::new("objects").join(&start);
        let names = git_folder.list(&folder)?.into_iter();
        found.extend(
            names.map(|(rest, _)| (folder.join(&rest), format!("{}{}", start.display(), rest.display()))),
        );
    }
    found.retain(|(_, id)| is_id(id));
    Ok(found)
}

/// Whether the file is the object `id` as git writes it, and nothing more.
fn is_object(file: File, id: &str) -> bool {
    let mut inflated = ZlibDecoder::new(BufReader::new(&file));
    let (mut hasher, mut start) = (Hash::of(id).start(), Start(Vec::new()));
    let Ok(length) = io::copy(&mut inflated, &mut Both(&mut hasher, &mut start)) else { return false };
    let header = text(start.0.split(|&byte| byte == 0).next().unwrap_or_default());
    let size = length.saturating_sub(header.len() as u64 + 1);
    ["commit", "tree", "blob", "tag"].iter().any(|kind| header == format!("{kind} {size}"))
        && file.metadata().is_ok_and(|found| found.len() == inflated.total_in())
        && hex::encode(hasher.finish()) == id
}

/// Keeps the first bytes written, which hold an object's header.
struct Start(Vec<u8>);

impl Write for Start {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes.iter().take(32 - self.0.len()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const PACKS: &str = "objects/pack";
