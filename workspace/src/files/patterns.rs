//! Lists of patterns in the form of `.gitignore`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

/// The lists that hold in one folder, the nearest first.
#[derive(Clone, Default)]
pub struct Patterns(Option<Arc<List>>);

struct List {
    folder: PathBuf,
    patterns: Vec<Pattern>,
    outer: Patterns,
}

impl Patterns {
    /// These, with the lines of `text`, which hold below `folder`, over them.
    pub fn with(&self, folder: &Path, text: &[u8]) -> Self {
        let patterns: Vec<_> = gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect();
        if patterns.is_empty() {
            return self.clone();
        }
        Self(Some(Arc::new(List { folder: folder.into(), patterns, outer: self.clone() })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether `path` itself matches. The folders above it are not looked at.
    pub fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let Some(list) = &self.0 else { return false };
        let last = path.strip_prefix(&list.folder).ok().and_then(|path| {
            let path = path.as_os_str().as_bytes();
            let name = path.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
            list.patterns.iter().rfind(|pattern| {
                let mode = Mode::NO_MATCH_SLASH_LITERAL;
                pattern.matches_repo_relative_path(path.into(), name, Some(is_folder), Case::Sensitive, mode)
            })
        });
        last.map_or_else(|| list.outer.matches(path, is_folder), |pattern| !pattern.is_negative())
    }
}

/// A line that matches this path alone.
pub fn literal(path: &Path) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        b'\n' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', byte],
        _ => vec![byte],
    };
    [vec![b'/'], path.as_os_str().as_bytes().iter().flat_map(escape).collect(), vec![b'\n']].concat()
}
