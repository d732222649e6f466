//! Files and folders that only this user can read.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

/// Makes `folder`, and those that lead to it. One that exists is left as it is.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Options under which a file, if it is created, is private.
pub fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// When what is written must be on the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Now,
    Later,
}

/// Puts `contents` at `path` in one step, so that nobody ever sees a part of them.
pub fn replace(path: &Path, contents: &[u8], durability: Durability) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    stage(folder, contents, durability)?.persist(path)?;
    if durability == Durability::Now {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// A hidden file in `folder` that holds `contents`, ready to be renamed.
pub fn stage(folder: &Path, contents: &[u8], durability: Durability) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    if durability == Durability::Now {
        file.as_file().sync_data()?;
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn nobody_else_can_read_what_is_made() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("a/b");
        create_folder(&folder).unwrap();
        options().write(true).create_new(true).open(folder.join("opened")).unwrap();
        fs::write(folder.join("replaced"), "old").unwrap();
        replace(&folder.join("replaced"), b"new", Durability::Now).unwrap();

        assert_eq!(fs::read(folder.join("replaced")).unwrap(), b"new");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        for path in ["a", "a/b", "a/b/opened", "a/b/replaced"] {
            assert_eq!(fs::metadata(top.path().join(path)).unwrap().mode() & 0o077, 0, "{path}");
        }
    }
}
