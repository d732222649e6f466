//! Tells content that the user or a remote had committed from content that only an agent vouches for.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sandbox_common::private;

use super::command::{Git, lines};
use super::state::text;
use crate::files::folder::unless_missing;
use crate::files::version::Hash;

/// A file that lists every commit which an agent made, in any run. Once imported, they look like the user's.
#[derive(Clone)]
pub struct Authors(pub PathBuf);

/// A file's path in its repository, with what it holds.
pub struct Candidate {
    pub path: PathBuf,
    pub contents: Vec<u8>,
}

impl Authors {
    /// Notes those of `commits` that did not come from a remote.
    pub fn add(
        &self,
        git: &Git,
        commits: &[String],
        upstream: impl FnOnce() -> Vec<String>,
    ) -> anyhow::Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        let upstream = upstream();
        let own = if upstream.is_empty() {
            commits.to_vec()
        } else {
            git.history(commits, &upstream, i32::MAX as u32)?
        };
        // The walk goes on into the user's commits that no remote has.
        let new = HashSet::<&String>::from_iter(commits);
        let own = lines(&Vec::from_iter(own.iter().filter(|id| new.contains(id))));
        Ok(private::options().append(true).create(true).open(&self.0)?.write_all(own.as_bytes())?)
    }

    /// The paths of those candidates that one of the `most` newest commits of the user or a remote brought in.
    pub fn known(
        &self,
        git: &Git,
        hash: Hash,
        tips: [&[String]; 2],
        candidates: &[Candidate],
        most: u32,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let [own, upstream] = tips;
        let listing = unless_missing(fs::read_to_string(&self.0))?.unwrap_or_default();
        let agents = HashSet::<&str>::from_iter(listing.lines());
        let mut commits = BTreeSet::from_iter(git.history(upstream, &[], most)?);
        commits.extend(git.history(own, &[], most)?.into_iter().filter(|id| !agents.contains(id.as_str())));
        let (commits, mut known) = (lines(&Vec::from_iter(commits)), Vec::new());
        for some in candidates.chunks(500) {
            let changes = git.run(&[
                "diff-tree",
                "-r",
                "-c",
                "-z",
                "--root",
                "--no-renames",
                "--no-commit-id",
                "--stdin",
                "--",
            ]);
            let listing = changes.paths(some.iter().map(|it| &it.path)).bytes(&commits)?;
            let fields = Vec::from_iter(listing.split(|&byte| byte == 0));
            // A change ends in the new id and a status, and is followed by its path.
            let versions = fields
                .as_chunks()
                .0
                .iter()
                .filter_map(|[change, path]| Some((*path, text(change).rsplit(' ').nth(1)?)));
            let versions = HashSet::<_>::from_iter(versions);
            let is_known = |it: &&Candidate| {
                it.ids(hash).iter().any(|id| versions.contains(&(it.path.as_os_str().as_bytes(), id)))
            };
            known.extend(some.iter().filter(is_known).map(|it| it.path.clone()));
        }
        Ok(known)
    }
}

impl Candidate {
    /// git may have turned the line ends as it wrote the file.
    fn ids(&self, hash: Hash) -> [String; 2] {
        let lines = self.contents.split_inclusive(|&byte| byte == b'\n');
        let plain: Vec<u8> = lines
            .flat_map(|line| line.strip_suffix(b"\r\n").map_or(line.to_vec(), |line| [line, b"\n"].concat()))
            .collect();
        [&self.contents, &plain].map(|contents| hash.object("blob", contents))
    }

    /// Whether one of `tips` has it, in a repository that the agent made. Any object there could be a forgery, so
    /// each one on the way is hashed.
    pub fn is_at_a_tip(&self, git: &Git, tips: &[String]) -> anyhow::Result<bool> {
        let Some(path) = self.path.to_str().filter(|path| !path.contains(char::is_control)) else {
            return Ok(false);
        };
        let found = git.resolve(&Vec::from_iter(tips.iter().map(|tip| format!("{tip}:{path}"))))?;
        let has_it = |(tip, found): &(&String, Option<(String, String)>)| {
            found.as_ref().is_some_and(|(id, _)| self.ids(Hash::of(tip)).contains(id))
        };
        let Some((tip, _)) = tips.iter().zip(found).find(has_it) else { return Ok(false) };
        let read = |kind: &str, id: &str| {
            git.run(&["cat-file", kind, id])
                .bytes("")
                .ok()
                .filter(|contents| Hash::of(id).object(kind, contents) == id)
        };
        let tree = read("commit", tip)
            .and_then(|commit| Some(text(commit.strip_prefix(b"tree ")?.get(..tip.len())?).to_owned()));
        let step =
            |id: Option<String>, name: &OsStr| entry(&read("tree", &id?)?, name.as_bytes(), Hash::of(tip));
        Ok(Path::new(path).iter().fold(tree, step).is_some_and(|id| self.ids(Hash::of(tip)).contains(&id)))
    }
}

/// The id of `name` in a tree, whose entries are a mode, a space, a name, a zero byte and an id.
fn entry(mut tree: &[u8], name: &[u8], hash: Hash) -> Option<String> {
    loop {
        let (head, rest) = tree.split_at(tree.iter().position(|&byte| byte == 0)?);
        let (id, rest) = rest[1..].split_at_checked(hash.length())?;
        if head.splitn(2, |&byte| byte == b' ').nth(1) == Some(name) {
            return Some(hex::encode(id));
        }
        tree = rest;
    }
}
