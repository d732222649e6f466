//! Opens a checkout's index. One that is split over two files is joined first.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, MemfdFlags, linkat, memfd_create};

use super::entry::Entry;
use super::read::{Reader, damaged};
use super::write::create;
use crate::files::folder::Folder;
use crate::files::version::{Hash, Stamp};

/// One version of an index. git replaces the file and never edits it, so this stays as it is.
pub struct Index {
    /// `None` before the first `git add`.
    pub file: Option<File>,
    /// That of the file named `index`, without the time of its last change, which a new link moves.
    pub stamp: Option<Stamp>,
    /// Held open, so that no later version can have the same inode.
    _original: Option<File>,
}

impl Index {
    pub fn open(git_folder: &Folder, checkout: &Path, hash: Hash) -> io::Result<Self> {
        let file = git_folder.file(checkout.join("index"))?;
        let stamp = file.as_ref().map(Self::stamp).transpose()?;
        let is_shared =
            |(name, _): &(std::ffi::OsString, _)| name.as_encoded_bytes().starts_with(b"sharedindex.");
        if let Some(main) = &file
            && git_folder.list(checkout)?.iter().any(is_shared)
            && let Some(joined) = join(main, git_folder, checkout, hash)?
        {
            return Ok(Self { file: Some(joined), stamp, _original: file });
        }
        Ok(Self { file, stamp, _original: None })
    }

    pub fn stamp(file: &File) -> io::Result<Stamp> {
        Ok(Stamp { changed: (0, 0), ..Stamp::of_file(file)? })
    }

    /// Keeps this version at `path`, as a link if it can. Never use it on a file that an agent can write.
    pub fn keep(file: Option<&File>, path: &Path) -> io::Result<()> {
        let folder = Folder::trusted("");
        let Some(file) = file else { return folder.remove(path) };
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        folder.replace(path, |draft| {
            linkat(CWD, &source, CWD, draft, AtFlags::SYMLINK_FOLLOW).or_else(|_| Self::copy(file, draft))
        })?;
        Ok(())
    }

    /// Copies it with its time, by which git tells which entries to trust.
    pub fn copy(mut file: &File, path: &Path) -> io::Result<()> {
        let mut target = File::create_new(path)?;
        file.rewind()?;
        io::copy(&mut file, &mut target)?;
        target.set_modified(file.metadata()?.modified()?)
    }
}

fn join(main: &File, git_folder: &Folder, checkout: &Path, hash: Hash) -> io::Result<Option<File>> {
    let (own, link) = read_all(main, hash)?;
    let Some((id, mut maps)) = link.as_ref().and_then(|link| link.split_at_checked(hash.length())) else {
        return Ok(None);
    };
    if id.iter().all(|&byte| byte == 0) {
        return Ok(None);
    }
    let shared = git_folder.file(checkout.join(format!("sharedindex.{}", hex::encode(id))))?;
    let (shared, _) = read_all(&shared.ok_or_else(|| damaged("its shared part is missing"))?, hash)?;
    let mut next_map =
        || if maps.is_empty() { Some(vec![false; shared.len()]) } else { bitmap(&mut maps, shared.len()) };
    let (deleted, replaced) = next_map().zip(next_map()).ok_or_else(|| damaged("its link cannot be read"))?;

    let (mut own, mut entries) = (own.into_iter(), Vec::new());
    for (position, entry) in shared.into_iter().enumerate() {
        // Replacements come first, in order, and without their paths.
        let newer = replaced[position].then(|| own.next()).flatten();
        let entry = newer.map_or_else(|| entry.clone(), |newer| Entry { path: entry.path.clone(), ..newer });
        entries.extend((!deleted[position]).then_some(entry));
    }
    entries.extend(own);
    entries.sort_by(|one, other| (&one.path, one.stage()).cmp(&(&other.path, other.stage())));
    let joined = File::from(memfd_create("index", MemfdFlags::CLOEXEC)?);
    create(&entries, hash, &joined)?;
    joined.set_modified(main.metadata()?.modified()?)?;
    Ok(Some(joined))
}

/// The entries, and the extension that links to the shared file.
fn read_all(file: &File, hash: Hash) -> io::Result<(Vec<Entry>, Option<Vec<u8>>)> {
    let (mut reader, mut entries) = (Reader::new(Some(file), hash)?, Vec::new());
    while let Some(entry) = reader.entry() {
        entries.push(entry.clone());
        reader.advance()?;
    }
    Ok((entries, reader.extension(b"link")?))
}

/// The first `length` bits of an EWAH bitmap: markers, each of a run of equal words and a number of literal ones.
fn bitmap(input: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let (header, rest) = input.split_first_chunk::<8>()?;
    let (words, rest) = rest.split_at_checked(u64::from_be_bytes(*header) as u32 as usize * 8)?;
    *input = rest.get(4..)?;
    let mut words = words.as_chunks().0.iter().map(|word| u64::from_be_bytes(*word));
    let mut bits = Vec::new();
    while let Some(marker) = words.next().filter(|_| bits.len() < length) {
        bits.resize(length.min(bits.len() + (marker >> 1) as u32 as usize * 64), marker & 1 == 1);
        for word in words.by_ref().take((marker >> 33) as usize) {
            bits.extend((0..64).map(|bit| word >> bit & 1 == 1));
        }
    }
    bits.resize(length, false);
    Some(bits)
}
