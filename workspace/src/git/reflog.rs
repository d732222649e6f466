//! Carries new lines of the refs' logs from one side to the other, for `git reflog` and `git switch -`.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::settings::public_url;
use super::state::{Delta, Key, is_id, split};
use super::transaction::remove_empty_tree;
use crate::files::folder::Folder;

/// Lines to add, by the name of their ref.
#[derive(Default)]
pub struct Logs(Vec<(Key, Vec<String>)>);

impl Logs {
    /// What the logs of these refs have in `from` and not in `to`.
    pub fn new_in(from: &Folder, to: &Folder, refs: impl Iterator<Item = Key>) -> Self {
        let new = |key: Key| {
            let lines = tail(from, &key, NEW).ok().filter(|lines| !lines.is_empty())?;
            let mut known = HashMap::<_, usize>::new();
            tail(to, &key, 4 * NEW).ok()?.into_iter().for_each(|line| *known.entry(line).or_default() += 1);
            let is_new = |line: &String| {
                known.get_mut(line).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
            };
            Some((key, lines.into_iter().filter(is_new).collect()))
        };
        Self(refs.filter(|key| matches!(key, Key::Ref(_))).filter_map(new).collect())
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(_, lines)| lines).flat_map(|line| ids(line))
    }

    /// Adds the lines whose objects `are_there`, and removes the logs of the refs that `delta` removed. A log is
    /// only a convenience, so a failure is passed over.
    pub fn write(&self, to: &Folder, delta: &Delta, is_there: impl Fn(&str) -> bool) {
        for (key, _) in delta.iter().filter(|(key, value)| matches!(key, Key::Ref(_)) && value.is_none()) {
            let _ = to.remove(file(key));
            let _ = Path::new(&file(key))
                .ancestors()
                .skip(1)
                .take_while(|it| it.iter().count() > 3)
                .all(|it| to.remove_folder(it));
        }
        for (key, lines) in self
            .0
            .iter()
            .filter(|(key, _)| delta.get(key).is_some_and(Option::is_some) || split(key.name()).1 == "HEAD")
        {
            let whole = lines.iter().filter(|line| ids(line).all(&is_there));
            let text: String = whole.flat_map(|line| [line, "\n"]).collect();
            if !text.is_empty() {
                let append = || to.append(file(key)).and_then(|mut log| log.write_all(text.as_bytes()));
                let _ = append().or_else(|error| {
                    if remove_empty_tree(to, file(key).as_ref()) { append() } else { Err(error) }
                });
            }
        }
    }
}

/// The sound lines among the last `size` bytes. git logs the address of a pull as it was typed, password and all.
fn tail(folder: &Folder, key: &Key, size: u64) -> io::Result<Vec<String>> {
    let Some(mut log) = folder.file(file(key))? else { return Ok(Vec::new()) };
    let (mut text, start) = (Vec::new(), log.metadata()?.len().saturating_sub(size));
    log.seek(SeekFrom::Start(start))?;
    log.take(size).read_to_end(&mut text)?;
    let is_sound =
        |line: &&str| line.split(' ').take(2).filter(|id| is_id(id)).count() == 2 && line.contains("> ");
    let clean = |line: &str| {
        let words =
            line.split(' ').map(|word| if word.contains("://") { public_url(word) } else { word.into() });
        Vec::from_iter(words).join(" ").replace(|it: char| it.is_control() && it != '\t', " ")
    };
    Ok(String::from_utf8_lossy(&text)
        .lines()
        .skip(usize::from(start > 0))
        .filter(is_sound)
        .map(clean)
        .collect())
}

fn ids(line: &str) -> impl Iterator<Item = &str> {
    line.split(' ').take(2).filter(|id| id.bytes().any(|digit| digit != b'0'))
}

fn file(key: &Key) -> String {
    let (prefix, name) = split(key.name());
    format!("{prefix}logs/{name}")
}

/// How much of a log is looked at for new lines.
const NEW: u64 = 64 << 10;
