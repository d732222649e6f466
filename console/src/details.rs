//! Groups the lines that describe a write, so that the page can set each group in its own way.
//!
//! Every line lands in a group. At worst, a write that imitates the layout is set oddly.

use serde::Serialize;

/// A line of the description, with the lines that belong under it.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Part<'a> {
    kind: Kind,
    name: &'a str,
    text: Vec<&'a str>,
    /// The lines of a unified diff.
    diff: Vec<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// A sentence.
    #[default]
    Note,
    /// A name and its value.
    Field,
    /// What the person should not overlook.
    Warning,
    /// A list of a push's commits or files.
    Index,
    Commit,
    File,
}

pub fn parts<'a>(details: &'a [String], operation: &str) -> Vec<Part<'a>> {
    let (mut parts, is_git) = (Vec::<Part<'a>>::new(), operation.starts_with("git/"));
    for line in details {
        match (parts.last_mut(), line.strip_prefix("  ")) {
            (Some(part), _) if part.continues_with(line) => part.diff.push(line),
            (Some(part), Some(text)) if part.kind != Kind::Note && part.diff.is_empty() => {
                part.text.push(text)
            }
            _ if line.is_empty() => {}
            _ => parts.push(Part::starting_with(line, is_git)),
        }
    }
    parts
}

impl<'a> Part<'a> {
    fn starting_with(line: &'a str, is_git: bool) -> Self {
        let (name, text) = match (line.split_once(": "), line.strip_suffix(':')) {
            (Some((name, text)), _) => (name, vec![text]),
            (None, Some(name)) => (name, Vec::new()),
            (None, None) => return Self { name: line, ..Self::default() },
        };
        let kind = match name {
            "NOT SHOWN" => Kind::Warning,
            "changes" | "content" if text.is_empty() => Kind::File,
            _ if is_git && name.starts_with("drops ") => Kind::Warning,
            _ if is_git && (name == "changed files" || name.contains(" new commit")) => Kind::Index,
            _ if is_git && name.starts_with("commit ") => Kind::Commit,
            _ if is_git && name.ends_with(" file") => Kind::File,
            _ => Kind::Field,
        };
        Self { kind, name, text, diff: Vec::new() }
    }

    fn continues_with(&self, line: &str) -> bool {
        let is_in_hunk = !self.diff.is_empty() && line.starts_with(['+', '-', ' ', '\\']);
        self.kind == Kind::File && (is_in_hunk || line.starts_with("@@ "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(lines: &[&str], operation: &str) -> Vec<(Kind, usize, usize)> {
        let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
        parts(&lines, operation).iter().map(|part| (part.kind, part.text.len(), part.diff.len())).collect()
    }

    #[test]
    fn a_files_lines_cannot_pose_as_a_commit_or_another_file() {
        let lines = [
            "creates refs/heads/a at 1234",
            "commit 1234:",
            "  Fix",
            "  changed file: b",
            "added file: a",
            "@@ -0,0 +1,2 @@",
            "+commit 5678: Other",
            "  indented context",
            "NOT SHOWN: 3 bytes",
        ];
        let expected = [(Kind::Note, 0, 0), (Kind::Commit, 2, 0), (Kind::File, 1, 3), (Kind::Warning, 1, 0)];
        assert_eq!(kinds(&lines, "git/push"), expected);
    }

    #[test]
    fn a_comment_is_text_whatever_it_looks_like() {
        let lines = ["body:", "  @@ -1 +1 @@", "  ", "  -gone", "commit 1234: Fix", "@@ -1 +1 @@: x"];
        let expected = [(Kind::Field, 3, 0), (Kind::Field, 1, 0), (Kind::Field, 1, 0)];
        assert_eq!(kinds(&lines, "issues/create-comment"), expected);
    }
}
