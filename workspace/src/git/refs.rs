//! Reads refs straight from their files, so that a run that changes none never starts git.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::disk;

/// Each ref's full name, with an object id or `ref: NAME`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Refs(pub BTreeMap<String, String>);

impl Refs {
    /// The packed and loose refs of a git folder.
    pub fn read(git_folder: &Path) -> io::Result<Self> {
        // Loose ones first: git packs a ref before it removes the loose file.
        let mut refs = Self::default();
        refs.read_loose(git_folder, "refs")?;
        for line in disk::read_text(&git_folder.join("packed-refs"))?.lines() {
            if let Some((id, name)) = line.split_once(' ').filter(|(id, _)| is_id(id)) {
                refs.0.entry(name.to_owned()).or_insert_with(|| id.to_owned());
            }
        }
        Ok(refs)
    }

    fn read_loose(&mut self, git_folder: &Path, prefix: &str) -> io::Result<()> {
        for entry in disk::unless_missing(fs::read_dir(git_folder.join(prefix)))?.into_iter().flatten() {
            let entry = entry?;
            let name = format!("{prefix}/{}", entry.file_name().to_string_lossy());
            if entry.file_type()?.is_dir() {
                self.read_loose(git_folder, &name)?;
            } else if !name.ends_with(".lock") {
                let value = disk::read_text(&entry.path())?;
                if is_id(&value) || symbolic(&value).is_some() {
                    self.0.insert(name, value);
                }
            }
        }
        Ok(())
    }

    /// Writes the refs into a new git folder, in as few files as can be.
    pub fn write(&self, git_folder: &Path) -> io::Result<()> {
        fs::create_dir_all(git_folder.join("refs/heads"))?;
        let mut packed = String::new();
        for (name, value) in &self.0 {
            match symbolic(value) {
                Some(_) => disk::write(&git_folder.join(name), format!("{value}\n"))?,
                None => packed.extend([value, " ", name, "\n"]),
            }
        }
        fs::write(git_folder.join("packed-refs"), packed)
    }

    /// The object that a ref names, unless it is symbolic.
    pub fn id(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| is_id(value))
    }
}

/// One line of a ref's log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub id: String,
    pub message: String,
}

impl LogEntry {
    /// The entries of a log, oldest first.
    pub fn read_all(file: &Path) -> io::Result<Vec<Self>> {
        let entry = |line: &str| {
            let id = line.split(' ').nth(1).filter(|id| is_id(id))?.to_owned();
            let message = line.split_once('\t').map_or("", |(_, message)| message);
            Some(Self { id, message: message.chars().filter(|c| !c.is_control()).take(1000).collect() })
        };
        Ok(disk::read_text(file)?.lines().filter_map(entry).collect())
    }
}

/// Whether this is an object id in full.
pub fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The ref that a symbolic one points to.
pub fn symbolic(value: &str) -> Option<&str> {
    value.strip_prefix("ref: ")
}

/// The stash is a ref whose log matters.
pub const STASH: &str = "refs/stash";
pub const STASH_LOG: &str = "logs/refs/stash";
