//! Start-up files: those that an editor, an agent, git or a shell runs or obeys without being asked.
//!
//! This one list serves the workspace and pushes alike. Names count at any depth, and in any letter case, since
//! some file systems ignore it.

use std::ffi::OsStr;
use std::path::Path;

/// Whether the file at `path`, from the top of a repository, is a start-up file or lies in a start-up folder.
pub fn covers(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    let is_start = |start: &Path| {
        starts_at(start) && plain_part(start).is_none_or(|plain| !path.starts_with(start.join(plain)))
    };
    path.ancestors().any(is_start)
}

/// Whether `path` itself has the name of a start-up file or folder.
pub fn starts_at(path: &Path) -> bool {
    let Some(name) = path.file_name() else { return false };
    let folder = || path.parent().and_then(Path::file_name).unwrap_or_default();
    is_among(name, FOLDERS)
        || is_among(name, FILES)
        || IN_A_FOLDER.iter().any(|(outer, inner)| is_among(name, inner) && is_among(folder(), &[outer]))
}

/// The part of a start-up folder that holds ordinary files: Claude Code keeps whole worktrees in its own.
pub fn plain_part(folder: &Path) -> Option<&'static str> {
    folder.ends_with(".claude").then_some("worktrees")
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

const FOLDERS: &[&str] = &[
    // Editors and dev containers.
    ".vscode",
    ".idea",
    ".run",
    ".zed",
    ".helix",
    ".fleet",
    ".devcontainer",
    // Agents.
    ".claude",
    ".codex",
    ".gemini",
    ".cursor",
    ".windsurf",
    ".opencode",
    ".continue",
    ".kiro",
    ".roo",
    ".amazonq",
    // git's hooks.
    ".husky",
    ".githooks",
    ".git-hooks",
    ".lefthook",
    ".lefthook-local",
];

const FILES: &[&str] = &[
    // Editors and dev containers.
    ".exrc",
    ".nvim.lua",
    ".nvimrc",
    ".lazy.lua",
    ".dir-locals.el",
    ".dir-locals-2.el",
    ".devcontainer.json",
    // Agents.
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
    ".aider.conf.yml",
    // Shells.
    ".envrc",
    ".envrc.local",
    ".autoenv",
    ".autoenv.zsh",
    "mise.toml",
    "mise.local.toml",
    ".mise.toml",
    ".mise.local.toml",
    ".rvmrc",
    // The managers of git's hooks.
    ".pre-commit-config.yaml",
    ".pre-commit-config.yml",
    "prek.toml",
    "lefthook.yml",
    "lefthook.yaml",
    "lefthook.toml",
    "lefthook.json",
    "lefthook-local.yml",
    "lefthook-local.yaml",
    ".lefthook.yml",
    ".lefthook.yaml",
    ".lefthook-local.yml",
    ".overcommit.yml",
    ".huskyrc",
    ".huskyrc.json",
    ".huskyrc.js",
    ".simple-git-hooks.json",
    ".lintstagedrc",
    ".lintstagedrc.json",
];

/// Names that count only in a folder of a certain name, whose other contents are ordinary.
const IN_A_FOLDER: &[(&str, &[&str])] = &[(".github", &["hooks", "copilot", "mcp.json"])];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_count_at_any_depth_and_in_any_case() {
        for path in [
            ".envrc",
            "a/b/.mcp.json",
            ".VSCode/tasks.json",
            ".husky/_/h",
            ".claude",
            ".github/hooks/a.json",
            ".claude/worktrees/fix/.envrc",
        ] {
            assert!(covers(path), "{path}");
        }
        for path in ["README.md", "a.envrc", "hooks/a", ".github/CODEOWNERS", ".claude/worktrees/fix/a.rs"] {
            assert!(!covers(path), "{path}");
        }
    }
}
