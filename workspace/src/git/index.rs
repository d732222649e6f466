//! Finds the submodules that an index names.
//!
//! `git status` enters each of them and obeys its configuration, whatever `.gitmodules` says. This
//! runs at every start, so it streams the file and keeps nothing of the other entries.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::disk;

/// The paths of the index's gitlinks. `id_length` is the size of an object id in bytes.
pub fn submodules(index: &Path, id_length: usize) -> io::Result<Vec<PathBuf>> {
    let Some(file) = disk::unless_missing(File::open(index))? else { return Ok(Vec::new()) };
    let mut input = BufReader::with_capacity(128 << 10, file);
    let [signature, version, count] = [word(&mut input)?, word(&mut input)?, word(&mut input)?];
    if signature.to_be_bytes() != *b"DIRC" || !(2..=4).contains(&version) {
        return Err(io::Error::other("not an index of version 2, 3 or 4"));
    }

    // Ten words of file status, the id, and two bytes of flags.
    let mut fixed = vec![0; 40 + id_length + 2];
    let mut path = Vec::new();
    let mut found = Vec::new();
    for _ in 0..count {
        input.read_exact(&mut fixed)?;
        let more_flags = if fixed[40 + id_length] & 0x40 == 0 { 0 } else { 2 };
        input.seek_relative(more_flags as i64)?;
        // Version 4 gives a path as a change to the one before; the others pad entries to 8 bytes.
        let kept = if version == 4 { path.len().saturating_sub(varint(&mut input)?) } else { 0 };
        path.truncate(kept);
        input.read_until(0, &mut path)?;
        if version != 4 {
            input.seek_relative(((fixed.len() + more_flags + path.len()).wrapping_neg() % 8) as i64)?;
        }
        path.pop();

        if fixed[26] >> 4 == GITLINK {
            let path = Path::new(OsStr::from_bytes(&path));
            if path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)))
            {
                found.push(path.to_owned());
            }
        }
    }
    found.dedup();
    Ok(found)
}

fn word(input: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes)?;
    Ok(u32::from_be_bytes(bytes))
}

fn varint(input: &mut impl Read) -> io::Result<usize> {
    let mut value = 0usize;
    loop {
        let mut byte = [0];
        input.read_exact(&mut byte)?;
        value = value.saturating_add(usize::from(byte[0] & 0x7f));
        if byte[0] & 0x80 == 0 {
            return Ok(value);
        }
        value = value.saturating_add(1).saturating_mul(128);
    }
}

/// The top four bits of a gitlink's mode, 160000 in octal.
const GITLINK: u8 = 0b1110;

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn reads_what_git_writes_in_each_version() {
        let folder = tempfile::tempdir().unwrap();
        let git = |line: &str| {
            let status = Command::new("git").args(line.split(' ')).current_dir(&folder).status().unwrap();
            assert!(status.success(), "{line}");
        };
        git("init --quiet");
        let long = "x".repeat(200);
        for (mode, path) in [(100644, "a"), (160000, "a-b/c"), (100755, &long), (160000, "y"), (120000, "z")]
        {
            git(&format!("update-index --add --cacheinfo {mode},{},{path}", "1".repeat(40)));
        }
        for change in ["--index-version 2", "--skip-worktree a", "--index-version 4"] {
            git(&format!("update-index {change}"));
            let found = submodules(&folder.path().join(".git/index"), 20).unwrap();
            assert_eq!(found, [Path::new("a-b/c"), Path::new("y")], "{change}");
        }
    }
}
