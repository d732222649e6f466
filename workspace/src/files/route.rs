//! Follows a path as the kernel would, and keeps the symbolic links on the way.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;

/// The way to a path, which need not exist.
pub struct Route {
    /// Each link's real place, with its contents.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub end: PathBuf,
    pub exists: bool,
}

impl Route {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut route = Self { links: Vec::new(), end: PathBuf::new(), exists: true };
        route.follow(&std::path::absolute(path)?)?;
        Ok(route)
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::ParentDir => drop(self.end.pop()),
                Component::Normal(name) => self.enter(name.as_ref())?,
                Component::RootDir => self.end = "/".into(),
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, name: &Path) -> io::Result<()> {
        self.end.push(name);
        match fs::read_link(&self.end) {
            Ok(_) if self.links.len() == MOST_LINKS => Err(Errno::ELOOP.into()),
            Ok(place) => {
                self.links.push((self.end.clone(), place.clone()));
                self.end.pop();
                self.follow(&place)
            }
            Err(error) => {
                let is_no_link = error.kind() == ErrorKind::InvalidInput;
                self.exists &= is_no_link;
                Ok(())
            }
        }
    }
}

/// `path` with no link in it. Unlike `canonicalize`, it works for a path that does not exist.
pub fn real_path(path: &Path) -> PathBuf {
    Route::of(path).map_or_else(|_| path.to_owned(), |route| route.end)
}

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_and_kept() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("short")).unwrap();
        symlink("loop", root.join("loop")).unwrap();

        let route = Route::of(&root.join("short/../missing")).unwrap();
        assert_eq!((route.end, route.exists), (root.join("a/missing"), false));
        assert_eq!(route.links, [(root.join("short"), "a/b".into())]);
        assert!(Route::of(&root.join("loop")).is_err());
    }
}
