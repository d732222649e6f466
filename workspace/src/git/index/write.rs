//! Writes an index.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use super::change::Changes;
use super::entry::{Entry, HAS_MORE_FLAGS, LENGTH};
use super::read::Reader;
use crate::files::version::{Both, Hash, Hasher, Stamp};

/// Writes `source` with `changes` to `target`. Each entry passes through `adjust`.
pub fn apply(
    source: Option<&File>,
    hash: Hash,
    changes: &Changes,
    adjust: impl Fn(&mut Entry),
    target: &File,
) -> io::Result<()> {
    // The header has the number of entries, and the checksum covers the header, so they are counted first.
    let (mut count, mut has_more_flags) = (0, false);
    let reader = merge(source, hash, changes, &adjust, |entry| {
        (count, has_more_flags) = (count + 1, has_more_flags || entry.more_flags != 0);
        Ok(())
    })?;
    let mut writer = Writer::new(target, hash, reader.version.max(2 + u32::from(has_more_flags)), count)?;
    merge(source, hash, changes, &adjust, |entry| writer.add(entry))?;
    let trees = reader.extension(b"TREE")?.and_then(|trees| without_changed(&trees, hash, changes));
    writer.finish(trees)
}

/// Writes an index of these entries, which must be in order.
pub fn create(entries: &[Entry], hash: Hash, target: &File) -> io::Result<()> {
    let mut writer = Writer::new(target, hash, 3, entries.len() as u32)?;
    entries.iter().try_for_each(|entry| writer.add(entry))?;
    writer.finish(None)
}

fn merge<'a>(
    source: Option<&'a File>,
    hash: Hash,
    changes: &Changes,
    adjust: impl Fn(&mut Entry),
    mut add: impl FnMut(&Entry) -> io::Result<()>,
) -> io::Result<Reader<'a>> {
    let written = source.map(Stamp::of_file).transpose()?.map_or(0, |stamp| stamp.modified.0);
    let (mut reader, mut changes, mut copy) =
        (Reader::new(source, hash)?, changes.iter().peekable(), Entry::default());
    loop {
        let old = reader.entry();
        if let Some((path, new)) = changes.next_if(|(path, _)| old.is_none_or(|old| **path <= old.path)) {
            for mut entry in new.after.iter().cloned() {
                adjust(&mut entry);
                add(&entry)?;
            }
            while reader.entry().is_some_and(|old| old.path == *path) {
                reader.advance()?;
            }
        } else if let Some(old) = old {
            (copy.status, copy.flags, copy.more_flags) = (old.status, old.flags, old.more_flags);
            copy.id.clone_from(&old.id);
            copy.path.clone_from(&old.path);
            // git doubts an entry that is as new as its index. In a newer index, a size of 0 keeps that doubt.
            if i64::from(copy.status[2]) >= written {
                copy.status[9] = 0;
            }
            adjust(&mut copy);
            add(&copy)?;
            reader.advance()?;
        } else {
            return Ok(reader);
        }
    }
}

struct Writer<'a> {
    target: &'a File,
    output: BufWriter<Both<Hasher, &'a File>>,
    version: u32,
    previous: Vec<u8>,
    is_sparse: bool,
}

impl<'a> Writer<'a> {
    fn new(target: &'a File, hash: Hash, version: u32, count: u32) -> io::Result<Self> {
        let mut output = BufWriter::with_capacity(256 << 10, Both(hash.start(), target));
        output.write_all(&[*b"DIRC", version.to_be_bytes(), count.to_be_bytes()].concat())?;
        Ok(Self { target, output, version, previous: Vec::new(), is_sparse: false })
    }

    fn add(&mut self, entry: &Entry) -> io::Result<()> {
        self.is_sparse |= entry.is_folder();
        let more = &entry.more_flags.to_be_bytes()[..if entry.more_flags == 0 { 0 } else { 2 }];
        let length = entry.path.len().min(LENGTH.into()) as u16;
        let flags = entry.flags | length | if more.is_empty() { 0 } else { HAS_MORE_FLAGS };
        for part in [entry.status.map(u32::to_be_bytes).as_flattened(), &entry.id, &flags.to_be_bytes(), more]
        {
            self.output.write_all(part)?;
        }
        if self.version < 4 {
            self.output.write_all(&entry.path)?;
            return self
                .output
                .write_all(&[0; 8][(42 + entry.id.len() + more.len() + entry.path.len()) % 8..]);
        }
        let shared = self.previous.iter().zip(&entry.path).take_while(|(one, other)| one == other).count();
        let mut dropped = self.previous.len() - shared;
        let mut number = vec![dropped as u8 & 0x7f];
        while dropped >> 7 != 0 {
            dropped = (dropped >> 7) - 1;
            number.insert(0, dropped as u8 | 0x80);
        }
        self.previous.clone_from(&entry.path);
        [&number, &entry.path[shared..], &[0]].iter().try_for_each(|part| self.output.write_all(part))
    }

    fn finish(mut self, trees: Option<Vec<u8>>) -> io::Result<()> {
        for (name, contents) in [(b"TREE", trees), (b"sdir", self.is_sparse.then(Vec::new))] {
            if let Some(contents) = contents {
                self.output
                    .write_all(&[name, &(contents.len() as u32).to_be_bytes(), &contents[..]].concat())?;
            }
        }
        let Both(hasher, _) = self.output.into_inner().map_err(io::IntoInnerError::into_error)?;
        self.target.write_all_at(&hasher.finish(), self.target.metadata()?.len())
    }
}

/// git's cache of the tree of each folder, which spares `status` and `commit` most of their work, with the folders
/// that lead to a change marked as unknown. `None` if it cannot be read: git then builds it anew.
fn without_changed(mut trees: &[u8], hash: Hash, changes: &Changes) -> Option<Vec<u8>> {
    let mut kept = Vec::with_capacity(trees.len());
    // Each folder's path with its slash, and the number of folders in it that are still to come.
    let mut open = Vec::<(Vec<u8>, usize)>::new();
    while !trees.is_empty() {
        let (name, rest) = trees.split_at(trees.iter().position(|&byte| byte == 0)?);
        let (numbers, rest) = rest[1..].split_at(rest[1..].iter().position(|&byte| byte == b'\n')?);
        let (count, inner) = str::from_utf8(numbers).ok()?.split_once(' ')?;
        let (id, rest) =
            rest[1..].split_at_checked(if count.starts_with('-') { 0 } else { hash.length() })?;
        while open.pop_if(|(_, left)| *left == 0).is_some() {}
        let path = open.last_mut().map_or(Vec::new(), |(outer, left)| {
            *left -= 1;
            [outer, name, b"/"].concat()
        });
        let has_change =
            changes.range(path.clone()..).next().is_some_and(|(changed, _)| changed.starts_with(&path));
        let (count, id) = if has_change { ("-1", &[][..]) } else { (count, id) };
        kept.extend([name, format!("\0{count} {inner}\n").as_bytes(), id].concat());
        open.push((path, inner.parse().ok()?));
        trees = rest;
    }
    Some(kept)
}
