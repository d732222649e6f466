//! Records as files, one folder a table.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use sandbox_common::private::{self, Durability};

use crate::Error;
use crate::error::at;

/// Needs no lock, because a record only ever changes by rename.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        contents => contents.map(Some).map_err(at(path)),
    }
}

/// The last `most` bytes.
pub fn read_last(path: &Path, most: u64) -> Result<Option<Vec<u8>>, Error> {
    let mut tail = Vec::new();
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
        file.read_to_end(&mut tail)
    });
    match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(|_| Some(tail)).map_err(at(path)),
    }
}

/// Compares and replaces under the folder's lock, which the kernel releases if we are killed.
pub fn swap(folder: &Path, key: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<bool, Error> {
    let lock = lock(folder).map_err(at(folder))?;
    let path = folder.join(key);
    if read(&path)?.as_deref() != old {
        return Ok(false);
    }
    let change = match (old, new) {
        (_, Some(new)) => private::replace(&path, new, Durability::Now),
        (Some(_), None) => fs::remove_file(&path).and_then(|()| lock.sync_all()),
        (None, None) => Ok(()),
    };
    change.map_err(at(&path))?;
    Ok(true)
}

fn lock(folder: &Path) -> io::Result<File> {
    if !folder.exists() {
        private::create_folder(folder)?;
        // Otherwise a loss of power could take the new folder, and its first records with it.
        File::open(folder.join(".."))?.sync_all()?;
    }
    let folder = File::open(folder)?;
    folder.lock()?;
    Ok(folder)
}
