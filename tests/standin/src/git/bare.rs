//! A bare repository, worked on through the real git.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

/// A bare repository. Where git fails, a method gives `None`.
pub struct Bare(pub PathBuf);

/// One path of a tree.
pub struct Entry {
    pub mode: String,
    pub kind: String,
    pub id: String,
    pub size: Option<u64>,
    pub path: String,
}

/// A path, with the mode and object to put there, or with nothing to delete it.
pub type Edit = (String, Option<(String, String)>);

impl Bare {
    pub(super) fn seed(path: &Path, readme: &str) {
        std::fs::create_dir_all(path).expect("the folder is writable");
        let bare = Self(path.into());
        let mut script = String::from("commit refs/heads/main\n");
        script += "committer Operator <operator@example.com> 1767603600 +0000\ndata 6\nStart\n";
        for (path, text) in [
            ("README.md", readme),
            ("src/app.py", "print(\"hello\")\n"),
            (".github/workflows/ci.yml", "name: CI\non: push\n"),
        ] {
            script += &format!("M 100644 inline {path}\ndata {}\n{text}\n", text.len());
        }
        bare.text(&["init", "--bare", "--template=", "--initial-branch=main"]).expect("git is installed");
        bare.pipe(&["fast-import", "--quiet"], script.as_bytes()).expect("the script is valid");
    }

    /// What git prints, without the last newline.
    pub fn text(&self, arguments: &[&str]) -> Option<String> {
        self.pipe_text(arguments, b"")
    }

    /// What git prints, given this input.
    pub fn pipe(&self, arguments: &[&str], input: &[u8]) -> Option<Vec<u8>> {
        run(self.git().args(arguments), input)
    }

    pub(super) fn pipe_text(&self, arguments: &[&str], input: &[u8]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.pipe(arguments, input)?).trim_end().into())
    }

    /// The commit that a branch, tag or id names.
    pub fn resolve(&self, revision: &str) -> Option<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
    }

    /// The full name, object type and id of each ref that starts with `prefix`.
    pub fn refs(&self, prefix: &str) -> Vec<[String; 3]> {
        let all = self.text(&["for-each-ref", "--format=%(refname) %(objecttype) %(objectname)"]);
        let fields = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>().try_into().ok();
        all.unwrap_or_default().lines().filter(|line| line.starts_with(prefix)).filter_map(fields).collect()
    }

    /// The entries that `git ls-tree` lists for these arguments.
    pub fn entries(&self, arguments: &[&str]) -> Option<Vec<Entry>> {
        let listing = self.text(&[&["ls-tree", "--long", "-z"], arguments].concat())?;
        let entry = |line: &str| {
            let (details, path) = line.split_once('\t')?;
            let mut details = details.split_whitespace().map(String::from);
            let (mode, kind, id) = (details.next()?, details.next()?, details.next()?);
            Some(Entry { mode, kind, id, size: details.next()?.parse().ok(), path: path.into() })
        };
        Some(listing.split('\0').filter_map(entry).collect())
    }

    /// The content of a blob, named by its id or as `REVISION:PATH`.
    pub fn read(&self, blob: &str) -> Option<Vec<u8>> {
        self.pipe(&["cat-file", "blob", blob], b"")
    }

    /// Stores a blob, and gives its id.
    pub fn store(&self, content: &[u8]) -> Option<String> {
        self.pipe_text(&["hash-object", "-w", "--stdin"], content)
    }

    /// The tree that `base` becomes with these edits.
    pub fn edit_tree(&self, base: Option<&str>, edits: &[Edit]) -> Option<String> {
        let folder = tempfile::tempdir_in(&self.0).ok()?;
        let git = |arguments: &[&str], input: &str| {
            let mut git = self.git();
            git.env("GIT_INDEX_FILE", folder.path().join("index")).env("GIT_WORK_TREE", folder.path());
            run(git.args(arguments), input.as_bytes())
        };
        git(&["read-tree", base.unwrap_or("--empty")], "")?;
        let mut lines = String::new();
        for (path, object) in edits {
            match object {
                Some((mode, id)) if mode == "040000" => {
                    for entry in self.entries(&["-r", id])? {
                        lines += &format!("{} {}\t{path}/{}\0", entry.mode, entry.id, entry.path);
                    }
                }
                Some((mode, id)) => lines += &format!("{mode} {id}\t{path}\0"),
                None => lines += &format!("0 {}\t{path}\0", "0".repeat(40)),
            }
        }
        git(&["update-index", "-z", "--index-info"], &lines)?;
        Some(String::from_utf8(git(&["write-tree"], "")?).ok()?.trim().into())
    }

    /// Makes a commit that no ref points at.
    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Option<String> {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.pipe_text(
            &["commit-tree", tree].into_iter().chain(parents).collect::<Vec<_>>(),
            message.as_bytes(),
        )
    }

    /// Writes files on an existing branch, or deletes those with no content. Gives the commit.
    pub fn commit(&self, branch: &str, files: &[(&str, Option<&[u8]>)], message: &str) -> Option<String> {
        let tip = self.resolve(&format!("refs/heads/{branch}"))?;
        let blob = |content| Some(("100644".into(), self.store(content)?));
        let edits: Vec<_> =
            files.iter().map(|(path, content)| ((*path).into(), content.and_then(blob))).collect();
        self.point(branch, &self.commit_tree(&self.edit_tree(Some(&tip), &edits)?, &[&tip], message)?)
    }

    /// Merges a revision into a branch, unless they conflict. Gives the commit.
    pub fn merge(&self, branch: &str, revision: &str, message: &str) -> Option<String> {
        let (tip, other) = (self.resolve(&format!("refs/heads/{branch}"))?, self.resolve(revision)?);
        let tree = self.text(&["merge-tree", "--write-tree", &tip, &other])?;
        self.point(branch, &self.commit_tree(&tree, &[&tip, &other], message)?)
    }

    /// Creates or moves a branch. Gives the commit.
    pub fn point(&self, branch: &str, revision: &str) -> Option<String> {
        let commit = self.resolve(revision)?;
        self.text(&["update-ref", &format!("refs/heads/{branch}"), &commit]).and(Some(commit))
    }

    /// Whether `descendant` reaches `ancestor`.
    pub fn reaches(&self, descendant: &str, ancestor: &str) -> bool {
        self.text(&["merge-base", "--is-ancestor", ancestor, descendant]).is_some()
    }

    pub(super) fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &self.0).envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Operator")
                .env(format!("GIT_{role}_EMAIL"), "operator@example.com");
        }
        git
    }
}

pub(super) fn run(command: &mut Command, input: &[u8]) -> Option<Vec<u8>> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let mut stdin = child.stdin.take()?;
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    });
    output.ok().filter(|output| output.status.success()).map(|output| output.stdout)
}
