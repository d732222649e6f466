//! git's objects, as far as the guardrails read them.

use std::fmt;

use sandbox_policies::call::{Reason, Refusal};

/// An object's SHA-1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub(crate) [u8; 20]);

impl Id {
    pub(crate) fn parse(hex: impl AsRef<[u8]>) -> Option<Self> {
        let mut id = [0; 20];
        hex::decode_to_slice(hex, &mut id).ok().map(|()| Self(id))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Commit,
    Tree,
    Blob,
    Tag,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Tree => "tree",
            Self::Blob => "blob",
            Self::Tag => "tag",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Commit {
    pub(crate) tree: Id,
    pub(crate) parents: Vec<Id>,
    pub(crate) subject: String,
}

impl Commit {
    pub(crate) fn new(tree: Id, parents: Vec<Id>, message: &[u8]) -> Self {
        let subject = lines(&message[..message.len().min(LONGEST_SUBJECT)]).next().unwrap_or_default();
        Self { tree, parents, subject: String::from_utf8_lossy(subject).into() }
    }

    /// As git does, this takes as parents only the lines that directly follow the tree.
    pub(super) fn parse(content: &[u8]) -> Option<Self> {
        let mut header = lines(content);
        let tree = Id::parse(header.next()?.strip_prefix(b"tree ")?)?;
        let parents = header.map_while(|line| line.strip_prefix(b"parent ")).map(Id::parse);
        let parents: Vec<_> = parents.take(MOST_PARENTS + 1).collect::<Option<_>>()?;
        (parents.len() <= MOST_PARENTS).then(|| Self::new(tree, parents, message(content)))
    }
}

/// What follows the header of a commit or a tag.
pub(super) fn message(content: &[u8]) -> &[u8] {
    memchr::memmem::find(content, b"\n\n").map_or(&[], |end| &content[end + 2..])
}

/// The object that an annotated tag names.
pub(super) fn tag_target(content: &[u8]) -> Option<Id> {
    Id::parse(lines(content).next()?.strip_prefix(b"object ")?)
}

/// One folder. Its entries are sorted by name.
#[derive(Debug, Default)]
pub(crate) struct Tree(Vec<(Box<[u8]>, Entry)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    mode: u32,
    pub(crate) id: Id,
}

impl Entry {
    /// Old trees spell some modes in other ways, which git reads as these.
    pub(crate) fn new(octal_mode: &str, id: Id) -> Option<Self> {
        let mode = u32::from_str_radix(octal_mode, 8).ok()?;
        let mode = match mode & 0o170000 {
            0o100000 if mode & 0o100 != 0 => 0o100755,
            0o100000 => 0o100644,
            kind @ (FOLDER | 0o120000 | SUBMODULE) => kind,
            _ => return None,
        };
        Some(Self { mode, id })
    }

    pub(crate) fn folder(id: Id) -> Self {
        Self { mode: FOLDER, id }
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.mode == FOLDER
    }

    /// Whether its id names an object of this repository that is no tree.
    pub(crate) fn is_blob(&self) -> bool {
        !matches!(self.mode, FOLDER | SUBMODULE)
    }

    /// Whether it is a regular file that is not executable.
    pub(crate) fn is_plain(&self) -> bool {
        self.mode == 0o100644
    }

    /// Its mode, in words.
    pub(crate) fn kind(&self) -> &'static str {
        match self.mode {
            0o100755 => "an executable",
            0o120000 => "a symbolic link",
            SUBMODULE => "a submodule",
            FOLDER => "a folder",
            _ => "a plain file",
        }
    }
}

impl Tree {
    /// The tree with no entries, which every repository has without storing it.
    pub(crate) const EMPTY: Id =
        Id(*b"\x4b\x82\x5d\xc6\x42\xcb\x6e\xb9\xa0\x60\xe5\x4b\xf8\xd6\x92\x88\xfb\xee\x49\x04");

    /// `None` if a name is repeated or is a path: a checkout could then differ from what was judged.
    pub(crate) fn new(mut entries: Vec<(Box<[u8]>, Entry)>) -> Option<Self> {
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        let is_plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/');
        let is_sound = entries.iter().all(|(name, _)| is_plain(name))
            && entries.windows(2).all(|pair| pair[0].0 != pair[1].0);
        is_sound.then_some(Self(entries))
    }

    pub(super) fn parse(mut content: &[u8]) -> Option<Self> {
        let mut entries = Vec::new();
        while !content.is_empty() {
            let (head, rest) = content.split_at(memchr::memchr(0, content)?);
            let (mode, name) = head.split_at(memchr::memchr(b' ', head)?);
            let (id, rest) = rest[1..].split_first_chunk()?;
            entries.push((name[1..].into(), Entry::new(str::from_utf8(mode).ok()?, Id(*id))?));
            content = rest;
        }
        Self::new(entries)
    }

    pub(crate) fn entries(&self) -> &[(Box<[u8]>, Entry)] {
        &self.0
    }
}

/// The path of `name` in `folder`. The root is the empty string.
pub(crate) fn join(folder: &str, name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// Refuses a folder that no checkout could hold.
pub(crate) fn require_sane_path(path: &str, depth: usize) -> Result<(), Refusal> {
    if path.len() > LONGEST_PATH || depth > DEEPEST_PATH {
        let message =
            format!("A folder's path has over {LONGEST_PATH} bytes or {DEEPEST_PATH} parts. Move it up.");
        return Err(Refusal::new(Reason::TooLarge, message));
    }
    Ok(())
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split(|&byte| byte == b'\n')
}

const FOLDER: u32 = 0o040000;
const SUBMODULE: u32 = 0o160000;
const LONGEST_PATH: usize = 4096;
const DEEPEST_PATH: usize = 256;
const MOST_PARENTS: usize = 100;
const LONGEST_SUBJECT: usize = 200;

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(entries: &[&str]) -> Option<Tree> {
        Tree::parse(
            &entries.iter().flat_map(|entry| [entry.as_bytes(), &[0], &[7; 20]].concat()).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn a_tree_that_could_be_checked_out_in_two_ways_is_refused() {
        assert_eq!(tree(&["100664 a b", "040000 c"]).unwrap().entries()[0].1.mode, 0o100644);
        for entries in [&["40000 .github", "100644 .github"][..], &["100644 a/b"], &["40000 .."], &["0 a"]] {
            assert!(tree(entries).is_none(), "{entries:?}");
        }
    }

    #[test]
    fn a_commit_cannot_have_any_number_of_parents() {
        let parents = format!("parent {}\n", Tree::EMPTY).repeat(MOST_PARENTS + 1);
        assert!(Commit::parse(format!("tree {}\n{parents}", Tree::EMPTY).as_bytes()).is_none());
    }

    #[test]
    fn a_parent_line_in_the_wrong_place_is_no_parent() {
        let id = Tree::EMPTY;
        let commit =
            Commit::parse(format!("tree {id}\nauthor a\nparent {id}\n\nSubject\n\nMore").as_bytes()).unwrap();
        assert_eq!((commit.parents.len(), commit.subject.as_str()), (0, "Subject"));
    }
}
