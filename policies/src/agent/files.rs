//! `protected_files`.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};

/// The files that an agent may not change. Case is ignored, as it is in many checkouts.
#[derive(Clone, Debug, Default)]
pub struct ProtectedFiles {
    patterns: Vec<String>,
    globs: Vec<Glob>,
    /// For each pattern, the leading segments that hold no wildcard.
    stems: Vec<Vec<String>>,
    /// Compiling takes longer than all the rest of a policy, and most runs never write.
    compiled: OnceLock<Option<GlobSet>>,
}

impl ProtectedFiles {
    /// The patterns, as written.
    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Whether the file, link or submodule at `path` is protected.
    pub fn covers(&self, path: &str) -> bool {
        let Some(set) = self.compiled.get_or_init(|| GlobSet::new(&self.globs).ok()) else { return true };
        let path = path.trim_matches('/');
        let mut with_folders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        // A link named `.github` would stand in for the folder.
        let depth = path.split('/').count();
        with_folders.any(|path| set.is_match(path))
            || self.stems.iter().any(|stem| stem.len() >= depth && agree(stem, path))
    }

    /// Whether anything in or below `folder` could be protected. The root is the empty string.
    pub fn may_lie_in(&self, folder: &str) -> bool {
        self.stems.iter().any(|stem| folder.is_empty() || agree(stem, folder))
    }

    /// As in `.gitignore`, a pattern with no slash before its end matches at any depth.
    pub(crate) fn add(&mut self, typed: &str) -> Result<(), String> {
        let plain = typed.trim().trim_end_matches('/');
        let anchored = plain.trim_start_matches("./").trim_start_matches('/');
        if anchored.is_empty() || plain.starts_with('!') || plain.contains('\\') {
            return Err(
                "write a path from the repository's root with `/` between folders; `!` is not supported"
                    .into(),
            );
        }
        let pattern = if plain.contains('/') { anchored.to_owned() } else { format!("**/{plain}") };
        let glob = GlobBuilder::new(&pattern).literal_separator(true).case_insensitive(true).build();
        self.globs.push(glob.map_err(|error| error.kind().to_string())?);
        let stem = pattern.split('/').take_while(|part| !part.contains(['*', '?', '[', '{']));
        self.stems.push(stem.map(str::to_owned).collect());
        self.patterns.push(typed.to_owned());
        Ok(())
    }
}

fn agree(stem: &[String], path: &str) -> bool {
    stem.iter().zip(path.split('/')).all(|(one, other)| one.eq_ignore_ascii_case(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_its_folder_and_what_could_replace_it() {
        let mut files = ProtectedFiles::default();
        [".github/**", "/deploy/prod/", "*.pem"].iter().for_each(|it| files.add(it).unwrap());
        for path in [".github/workflows/ci.yml", ".GitHub/x", ".github", "deploy", "deploy/prod/a", "a/b.pem"]
        {
            assert!(files.covers(path), "{path}");
        }
        for path in ["src/.github/x", ".githubs", "deploy/test/a", "README.md"] {
            assert!(!files.covers(path), "{path}");
        }
    }
}
