//! The repositories that the runs with one lasting home have seen, since the home may hold their contents.
//!
//! Each is an empty file, `1/OWNER+NAME`, where `1` is the format's version. So runs that share a home need no
//! lock, and a crash loses nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sandbox_common::private;
use sandbox_policies::Repository;

use crate::Error;
use crate::error::at;

/// The record of one home. In it, `None` stands for repositories that are not known.
#[derive(Clone, Debug)]
pub struct Seen {
    folder: PathBuf,
}

impl Seen {
    /// The record in `folder`, which no agent may reach.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let folder = folder.join(VERSION);
        private::create_folder(&folder).map_err(at(&folder))?;
        Ok(Self { folder })
    }

    pub fn add(&self, repository: Option<&Repository>) -> Result<(), Error> {
        let file = self.file(repository);
        private::options().append(true).create(true).open(&file).map(drop).map_err(at(&file))
    }

    pub fn remove(&self, repository: &Repository) -> Result<(), Error> {
        let file = self.file(Some(repository));
        match fs::remove_file(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(at(&file)),
        }
    }

    /// As it is now, with what other runs have added.
    pub fn list(&self) -> Result<BTreeSet<Option<Repository>>, Error> {
        let repository =
            |entry: fs::DirEntry| Repository::parse(&entry.file_name().to_str()?.replace('+', "/"));
        let entries = fs::read_dir(&self.folder);
        entries.and_then(|all| all.map(|entry| entry.map(repository)).collect()).map_err(at(&self.folder))
    }

    fn file(&self, repository: Option<&Repository>) -> PathBuf {
        self.folder.join(repository.map_or("unknown".into(), |it| it.as_str().replace('/', "+")))
    }
}

const VERSION: &str = "1";
