//! Reading, writing and moving the small files of a git folder.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

/// A large file that is being copied on another thread. It gets its name once it is whole.
pub struct Copying(JoinHandle<io::Result<()>>);

impl Copying {
    /// Also returns the inode of the copy.
    pub fn begin(from: &Path, to: &Path) -> io::Result<(Self, u64)> {
        let (from, to, draft) = (from.to_owned(), to.to_owned(), to.with_added_extension("draft"));
        let target = File::create(&draft)?;
        let inode = target.metadata()?.ino();
        let copy = move || fill_with_time(&from, target).and_then(|()| fs::rename(draft, to));
        Ok((Self(thread::Builder::new().spawn(copy)?), inode))
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The contents of a file, or `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    // Opening a named pipe must not hang.
    let opened = OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path);
    let Some(file) = unless_missing(opened)? else { return Ok(None) };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    if metadata.len() > LARGEST_FILE {
        return Err(io::Error::other(format!("{} is larger than 64 MiB", path.display())));
    }
    let mut contents = Vec::new();
    (&file).read_to_end(&mut contents)?;
    Ok(Some(contents))
}

/// A file's text without its final newline. A missing file is empty.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(read(path)?.unwrap_or_default().trim_ascii_end()).into_owned())
}

/// The place that a `.git`, `gitdir` or `commondir` file names, which may be relative to the file.
pub fn read_pointer(file: &Path) -> io::Result<Option<PathBuf>> {
    let Some(contents) = read(file)? else { return Ok(None) };
    let mut place = contents.strip_prefix(b"gitdir: ").unwrap_or(&contents);
    while let [rest @ .., b'\n' | b'\r'] = place {
        place = rest;
    }
    Ok(file.parent().map(|folder| folder.join(OsStr::from_bytes(place))))
}

/// Writes a file, and makes its folder if need be.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    match (fs::write(path, &contents), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(folder)?;
            fs::write(path, contents)
        }
        (outcome, _) => outcome,
    }
}

/// Copies a small file, or a folder of them, if it exists.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    match read(from)? {
        Some(contents) => write(to, contents),
        None => names(from)?.iter().try_for_each(|name| copy(&from.join(name), &to.join(name))),
    }
}

/// Copies a large file with its time, by which git tells which entries of an index to trust.
pub fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    fill_with_time(from, File::create(to)?)
}

fn fill_with_time(from: &Path, mut target: File) -> io::Result<()> {
    let mut source = File::open(from)?;
    io::copy(&mut source, &mut target)?;
    target.set_modified(source.metadata()?.modified()?)
}

/// What a folder holds. A missing folder holds nothing.
pub fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    unless_missing(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.file_name())).collect()
}

/// Whether anything has this name, be it a dangling link.
pub fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// Removes a file or a folder, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match unless_missing(fs::symlink_metadata(path))? {
        Some(found) if found.is_dir() => fs::remove_dir_all(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

/// Where a run keeps its private files for the repository in `git_folder`. git ignores the place,
/// and it is on the repository's file system, so that files can be linked and moved.
pub fn private_folder(git_folder: &Path, run: &str) -> PathBuf {
    git_folder.join(PRIVATE).join(run)
}

/// Makes a private folder. `false` if the repository is not ours to write.
pub fn create_private(folder: &Path) -> io::Result<bool> {
    let mut attempts = 0;
    loop {
        return match fs::create_dir_all(folder) {
            Ok(()) => Ok(true),
            Err(error) => match error.kind() {
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Ok(false),
                // Another run ended just now, and removed the empty folders above.
                ErrorKind::NotFound | ErrorKind::AlreadyExists if attempts < 10 => {
                    attempts += 1;
                    continue;
                }
                _ => Err(error),
            },
        };
    }
}

/// Removes a private folder, and those above it that were made for it and that no other run uses.
pub fn discard(folder: &Path) {
    let _ = fs::remove_dir_all(folder);
    for above in folder.ancestors().skip(1).take(2) {
        if fs::remove_dir(above).is_err() {
            break;
        }
    }
}

/// Turns "no such file" into `None`.
pub fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Stores a path that need not be UTF-8.
pub mod raw_path {
    use super::{Deserialize, OsString, Path, PathBuf, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// The name, in a git folder, of the folder that holds the runs' private folders.
pub const PRIVATE: &str = "sandbox";
const LARGEST_FILE: u64 = 64 << 20;
