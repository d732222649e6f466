//! A run's changes, for people and for receipts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sandbox_host::HostCommands;

use super::held::{Held, HeldChange};
use super::record::Record;
use super::store::History;
use crate::files::folder::{DISK, Folder};
use crate::files::version::Version;
use crate::git::command::Git;
use crate::git::config;
use crate::git::repository::{git_folder_of, top_of};
use crate::git::state::{Key, symbolic, text};

/// One file that differs from before the run, or that would once it is accepted.
pub struct ChangedFile {
    /// From the workspace's top.
    pub path: PathBuf,
    pub held: bool,
    versions: [Option<Version>; 2],
}

impl ChangedFile {
    /// `added`, `changed` or `deleted`.
    pub fn change(&self) -> &'static str {
        match &self.versions {
            [None, _] => "added",
            [_, None] => "deleted",
            _ => "changed",
        }
    }

    /// The modes before and after, if the file was there both times and they differ in a way that matters.
    pub fn modes(&self) -> Option<[u32; 2]> {
        let [before, after] = self.versions.each_ref().map(|it| it.as_ref().map(|it| it.mode & 0o170100));
        before.zip(after).filter(|(before, after)| before != after).map(Into::into)
    }
}

/// The changes of `record`, with those of `held`, which come in the place of any of the same path.
pub fn list(history: &History, record: &Record, held: &[Held]) -> anyhow::Result<Vec<ChangedFile>> {
    let changed =
        record.changes.iter().map(|it| (it.path.0.clone(), ([it.before.clone(), it.after.clone()], false)));
    let mut files = BTreeMap::from_iter(changed);
    for (path, version) in accepted_versions(history, held)? {
        let on_host = history.store.keep(&history.top.join(&path), Default::default()).unwrap_or(None);
        files.insert(path, ([on_host, Some(version)], true));
    }
    Ok(files.into_iter().map(|(path, (versions, held))| ChangedFile { path, held, versions }).collect())
}

/// What each file would be if these were accepted.
pub fn accepted_versions(history: &History, held: &[Held]) -> anyhow::Result<BTreeMap<PathBuf, Version>> {
    let mut versions = BTreeMap::<PathBuf, Version>::new();
    for Held { path, change, .. } in held.iter().filter(|it| it.is_there(&history.top)) {
        let version = match change {
            HeldChange::File { version, .. } | HeldChange::Aside { version, .. } => version.clone(),
            HeldChange::Settings(settings) => {
                let file = history.top.join(&**path);
                let source =
                    versions.get(&**path).map_or(file.clone(), |earlier| history.store.file(earlier));
                let mut changes = BTreeMap::<_, Vec<_>>::new();
                settings.iter().for_each(|setting| {
                    changes.entry(setting.key()).or_default().push(setting.value.clone())
                });
                let edited = config::edit(
                    Folder::trusted("").read(source)?.unwrap_or_default(),
                    &file,
                    &Vec::from_iter(changes),
                )?;
                history.store.add(&edited, DISK.status(&file)?.map_or(0o100644, |status| status.st_mode))?
            }
        };
        versions.insert(path.0.clone(), version);
    }
    Ok(versions)
}

/// What a file held before and after, as far as that can still be had and is at most `largest` bytes.
pub fn contents(history: &History, file: &ChangedFile, largest: u64) -> [Option<Vec<u8>>; 2] {
    let path = history.top.join(&file.path);
    let small = |file: &Path| {
        DISK.status(file)
            .ok()?
            .filter(|it| it.st_size as u64 <= largest)
            .and_then(|_| DISK.read(file).ok()?)
    };
    file.versions.each_ref().map(|version| {
        let Some(version) = version else { return Some(Vec::new()) };
        let on_disk = || {
            let now = || {
                if version.is_link() {
                    Some(DISK.read_link(&path).ok()?.into_os_string().into_encoded_bytes())
                } else {
                    small(&path)
                }
            };
            now().filter(|_| version.now(&path).ok().flatten().as_ref() == Some(version))
        };
        let in_git = || {
            let git = Git::new(
                &git_folder_of(&top_of(&path)?.join(".git"))?,
                &HostCommands::new([history.top.clone()]),
            );
            git.run(&["cat-file", "blob", &version.id])
                .bytes("")
                .ok()
                .filter(|contents| contents.len() as u64 <= largest)
        };
        small(&history.store.file(version)).or_else(on_disk).or_else(in_git)
    })
}

/// A line for each ref that the run moved.
pub fn moved_refs(record: &Record) -> Vec<String> {
    let shown = |key: &Key, value: &Option<Vec<u8>>| match value.as_deref() {
        None => "none".to_owned(),
        Some(stash) if *key == Key::Stash => format!("{} deep", text(stash).lines().count()),
        Some(value) => {
            symbolic(value).unwrap_or_else(|| text(value).get(..10).unwrap_or_default()).to_owned()
        }
    };
    let mut lines = Vec::new();
    for change in &record.git {
        let place = if *change.common == *Path::new(".git") {
            String::new()
        } else {
            format!(" in {}", change.common.display())
        };
        let moved =
            change.items.iter().filter(|(key, [before, after])| key.keeps_commits() && before != after);
        lines.extend(moved.map(|(key, [before, after])| {
            format!("{}{place}: {} -> {}", key.name(), shown(key, before), shown(key, after))
        }));
    }
    lines
}
