//! Pushes of small made-up histories, judged by the product and by a model.

use std::collections::BTreeSet;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sandbox_policies::call::{Body, Reason, Request};
use sandbox_policies::judge::Verdict;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use crate::session::{GitHub, request};

/// Pushes the last commit of the history that `bytes` describe, and says whether that was admitted.
pub fn assert_verdict(bytes: &[u8]) -> Option<bool> {
    let history = History::of(bytes)?;
    let (commits, tip) = (&history.commits, history.commits.len() - 1);
    // The pack may repeat history that GitHub has.
    let packed = history.reach([tip]).into_iter().filter(|&at| at >= history.held || commits[at].is_repeated);
    let objects: Vec<_> =
        packed.flat_map(|at| [(COMMIT, commits[at].text.clone()), (TREE, tree(commits[at].file))]).collect();
    let command = format!("{:040} {} refs/heads/agent\0", 0, commits[tip].id);
    let body = Body::Bytes([packet(command.as_bytes()), b"0000".into(), pack(&objects)].concat().into());
    let push = request("POST", "github.com", "/acme/app.git/git-receive-pack", body)?;
    let (_, verdict) =
        GitHub(|lookup: &Request| history.answer(lookup)).judge(push).expect("it is well formed");

    let new = &history.reach([tip]) - &history.reach(history.branches());
    let new: Vec<_> = new.into_iter().map(|at| &commits[at]).collect();
    let same = |commit: &Commit| commit.parents.iter().filter(|&&at| commits[at].file == commit.file).count();
    match verdict {
        Verdict::Permit(_) => assert!(new.iter().all(|it| same(it) > 0), "a change was admitted"),
        Verdict::Refuse(ref refusal) if refusal.reason == Reason::ProtectedFile => {
            assert!(new.iter().any(|it| same(it) < it.parents.len().max(1)), "an honest push was refused");
        }
        _ => panic!("{verdict:?}"),
    }
    Some(matches!(verdict, Verdict::Permit(_)))
}

/// Parents come before their children, and GitHub has the first `held`.
struct History {
    commits: Vec<Commit>,
    held: usize,
}

struct Commit {
    id: String,
    text: Vec<u8>,
    parents: Vec<usize>,
    /// Which version of the protected file it has.
    file: u8,
    is_branch: bool,
    is_repeated: bool,
}

impl History {
    fn of(bytes: &[u8]) -> Option<Self> {
        let (&held, rest) = bytes.split_first()?;
        let mut commits: Vec<Commit> = Vec::new();
        for (at, &[first, second, flags]) in rest.as_chunks().0.iter().take(24).enumerate() {
            let count = if at == 0 { 0 } else { 1 + usize::from(flags & 12 == 12) };
            let mut parents: Vec<_> =
                [first, second][..count].iter().map(|&it| usize::from(it) % at).collect();
            parents.dedup();
            let file = u8::from(flags & 3 == 3);
            let lines: String = parents.iter().map(|&at| format!("parent {}\n", commits[at].id)).collect();
            let text = format!("tree {}\n{lines}\n{at}\n", id("tree", &tree(file))).into_bytes();
            let (is_branch, is_repeated) = (flags & 16 != 0, flags & 32 != 0);
            commits.push(Commit { id: id("commit", &text), text, parents, file, is_branch, is_repeated });
        }
        Some(Self { held: 1 + usize::from(held).checked_rem(commits.len())?, commits })
    }

    fn branches(&self) -> impl Iterator<Item = usize> {
        (0..self.held).filter(|&at| self.commits[at].is_branch)
    }

    fn reach(&self, from: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let mut reached: BTreeSet<_> = from.into_iter().collect();
        for (at, commit) in self.commits.iter().enumerate().rev() {
            if reached.contains(&at) {
                reached.extend(&commit.parents);
            }
        }
        reached
    }

    fn answer(&self, lookup: &Request) -> Option<Vec<u8>> {
        let find = |id: &str| self.commits[..self.held].iter().position(|commit| commit.id == id);
        let sha = |&at: &usize| json!({ "sha": self.commits[at].id });
        let json = match lookup.path_and_query.path().split('/').skip(3).collect::<Vec<_>>()[..] {
            ["git-upload-pack"] => {
                return Some(self.upload_pack(str::from_utf8(lookup.body.in_memory()?).ok()?));
            }
            ["app"] => json!({ "full_name": "acme/app" }),
            ["app", "git", "commits", wanted] => {
                let Commit { parents, file, .. } = &self.commits[find(wanted)?];
                let parents: Value = parents.iter().map(sha).collect();
                json!({ "sha": wanted, "tree": { "sha": id("tree", &tree(*file)) }, "parents": parents })
            }
            ["app", "git", "trees", wanted] => {
                let file = (0..2).find(|&file| id("tree", &tree(file)) == wanted)?;
                json!({ "tree": [{ "path": PROTECTED, "mode": "120000", "sha": hex::encode([file; 20]) }] })
            }
            ["app", "compare", range] => {
                let (one, other) = range.split_once("...")?;
                json!({ "merge_base_commit": sha((&self.reach(find(one)) & &self.reach(find(other))).last()?) })
            }
            _ => return None,
        };
        Some(json.to_string().into())
    }

    fn upload_pack(&self, command: &str) -> Vec<u8> {
        let named = |word| {
            self.reach(
                (0..self.held).filter(|&at| command.contains(&format!("{word} {}", self.commits[at].id))),
            )
        };
        let lines: Vec<Vec<u8>> = if command.contains("ls-refs") {
            self.branches().map(|at| format!("{} refs/heads/b{at}\n", self.commits[at].id).into()).collect()
        } else {
            let sent: Vec<_> = (&named("want") - &named("have"))
                .iter()
                .map(|&at| (COMMIT, self.commits[at].text.clone()))
                .collect();
            vec![b"packfile\n".into(), [vec![1], pack(&sent)].concat()]
        };
        lines.iter().flat_map(|line| packet(line)).chain(*b"0000").collect()
    }
}

fn tree(file: u8) -> Vec<u8> {
    [format!("120000 {PROTECTED}\0").as_bytes(), &[file; 20]].concat()
}

fn id(kind: &str, content: &[u8]) -> String {
    hex::encode(Sha1::digest([format!("{kind} {}\0", content.len()).as_bytes(), content].concat()))
}

fn pack(objects: &[(u8, Vec<u8>)]) -> Vec<u8> {
    let mut pack = [&b"PACK\0\0\0\x02"[..], &(objects.len() as u32).to_be_bytes()].concat();
    for (kind, content) in objects {
        pack.extend([0x80 | kind << 4 | content.len() as u8 & 15, (content.len() >> 4) as u8]);
        let mut encoder = ZlibEncoder::new(pack, Compression::none());
        pack = encoder.write_all(content).and_then(|()| encoder.finish()).expect("memory takes it");
    }
    [&pack[..], &Sha1::digest(&pack)].concat()
}

fn packet(data: &[u8]) -> Vec<u8> {
    [format!("{:04x}", data.len() + 4).as_bytes(), data].concat()
}

const PROTECTED: &str = ".github";
const COMMIT: u8 = 1;
const TREE: u8 = 2;
