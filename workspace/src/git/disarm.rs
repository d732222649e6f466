//! Sets aside what could make the host's git run a program, in the repositories that the agent could write directly.
//!
//! Only what differs from the start is touched, and nothing is deleted: a file is renamed to `NAME.untrusted`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use sandbox_common::random;
use serde::{Deserialize, Serialize};

use super::command::Git;
use super::config::{Config, Setting};
use super::index::{Difference, Entry, Index};
use super::repository::{PRIVATE, common_of, git_folder_of, is_git_folder};
use super::settings::{is_inert, public_url};
use super::show::{alternates, alternates_file};
use super::steps::{self, defused};
use super::view::{ALTERNATES, Context, LENT};
use crate::files::folder::{DISK, Folder, unlock_folder};
use crate::files::route::real_path;
use crate::files::stored::RawPath;
use crate::files::version::{Hash, Stamp, Time};

/// How such files stood at the start, each by the inode of its git folder, which may be renamed, and its name there.
#[derive(Default, Serialize, Deserialize)]
pub struct Hazards(BTreeMap<(u64, RawPath), Hazard>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Hazard {
    link: Option<RawPath>,
    /// Of a hook, only a digest.
    contents: Vec<u8>,
}

impl Hazards {
    /// Notes the files of a git folder, or a `.git` that points to one, but for those changed from `until` on.
    pub fn record(&mut self, path: &Path, until: Option<Time>) -> io::Result<()> {
        let (folder, names) = match path.parent().filter(|_| DISK.kind(path) != Some(FileType::Directory)) {
            Some(tree) => (tree, vec![PathBuf::from(path.file_name().unwrap_or_default())]),
            None => (path, suspects(path)?),
        };
        for name in names {
            let is_older = |until| {
                DISK.status(folder.join(&name))
                    .ok()
                    .flatten()
                    .is_some_and(|it| Stamp::of(&it).changed < until)
            };
            if until.is_none_or(is_older) {
                self.0.insert((inode(folder), name.clone().into()), Hazard::of(folder, &name)?);
            }
        }
        Ok(())
    }
}

impl Hazard {
    fn of(folder: &Path, name: &Path) -> io::Result<Self> {
        let link = DISK.read_link(folder.join(name)).ok().map(RawPath);
        // What cannot be read must still not pass for harmless.
        let contents = Folder::trusted(folder)
            .read(name)
            .unwrap_or_else(|_| Some(b"\0unreadable\n".into()))
            .unwrap_or_default();
        let is_hook = name.starts_with("hooks");
        Ok(Self {
            link,
            contents: if is_hook { Hash::Sha256.object("blob", &contents).into() } else { contents },
        })
    }
}

/// One pass over git folders, once nothing inside is alive.
pub struct Disarming<'a> {
    pub context: &'a Context,
    pub before: &'a Hazards,
    pub started: Time,
    /// The git folders that the agent did not write, or that this pass disarms.
    pub is_sound: &'a dyn Fn(&Path) -> bool,
    /// Whether a commit of the user's has this file as it is, as for a repository that is a test's fixture.
    pub is_known: &'a dyn Fn(&Path) -> bool,
    /// Where a path will be, if its folder is about to be moved.
    pub destination: &'a dyn Fn(&Path) -> PathBuf,
    /// Each file that was set aside, with its new name.
    pub set_aside: Vec<[PathBuf; 2]>,
}

impl Disarming<'_> {
    pub fn folder(&mut self, folder: &Path) -> anyhow::Result<()> {
        let inode = inode(folder);
        for name in suspects(folder)? {
            let (path, now, before) = (
                folder.join(&name),
                Hazard::of(folder, &name)?,
                self.before.0.get(&(inode, name.clone().into())),
            );
            // Setting a linked folder aside takes what was in it along.
            if before == Some(&now) || path.symlink_metadata().is_err() {
                continue;
            }
            let known = before.map(|before| before.contents.as_slice());
            let replacement = match name.to_str().unwrap_or_default() {
                _ if now.link.is_some() || DISK.kind(&path) != Some(FileType::RegularFile) => Some(None),
                "config" | "config.worktree" => self.without_commands(folder, &now.contents, known).map(Some),
                "commondir" => (!(self.is_sound)(&(self.destination)(&common_of(folder)))).then_some(None),
                ALTERNATES => self.own_alternates(folder, &now.contents, known)?.map(Some),
                name if steps::FILES.contains(&name) => defused(name, &now.contents, known).map(Some),
                _ => Some(None),
            };
            if let Some(replacement) = replacement.filter(|_| !(self.is_known)(&path)) {
                self.put_aside(&path)?;
                replacement.iter().try_for_each(|contents| DISK.create(&path, 0o666)?.write_all(contents))?;
            }
        }
        // git checks a path as it adds it to an index, and would write a file of any name that it finds there.
        let index = folder.join("index");
        if DISK.status(&index)?.is_some_and(|it| Stamp::of(&it).changed >= self.started)
            && !is_valid_index(folder)
            && !(self.is_known)(&index)
        {
            self.put_aside(&index)?;
        }
        Ok(())
    }

    /// A `.git` that is not a folder must lead to one that is disarmed or covered.
    pub fn pointer(&mut self, pointer: &Path) -> anyhow::Result<()> {
        let (tree, name) =
            (pointer.parent().unwrap_or(pointer), Path::new(pointer.file_name().unwrap_or_default()));
        if self.before.0.get(&(inode(tree), name.into())) == Some(&Hazard::of(tree, name)?) {
            return Ok(());
        }
        let is_private = |target: &Path| {
            target.ancestors().any(|it| it.ends_with(PRIVATE) && it.parent().is_some_and(is_git_folder))
        };
        if !git_folder_of(pointer).is_some_and(|target| (self.is_sound)(&target) && !is_private(&target)) {
            self.put_aside(pointer)?;
        }
        Ok(())
    }

    /// The settings without those new ones that are not inert. `None` if there are none.
    fn without_commands(&self, folder: &Path, contents: &[u8], known: Option<&[u8]>) -> Option<Vec<u8>> {
        let Some(mut settings) = self.parse(contents) else { return Some(Vec::new()) };
        let known = known.and_then(|known| self.parse(known)).unwrap_or_default();
        let is_own_tree = |setting: &Setting| {
            let tree = real_path(&(self.destination)(folder).join(&setting.value));
            setting.is_among(&["core.worktree"]) && self.context.is_writable(&tree)
        };
        let may_stay =
            |setting: &Setting| is_inert(setting) || is_own_tree(setting) || known.contains(setting);
        if settings.iter().all(may_stay) {
            return None;
        }
        // The run's own credential in a URL is of no use to the host.
        settings.iter_mut().filter(|it| !known.contains(it)).for_each(|it| it.value = public_url(&it.value));
        // Without its filter, git would commit a file such as git-crypt's in the clear. This way it fails.
        let removed = settings.iter().filter(|it| it.section == "filter" && !may_stay(it));
        let required = BTreeSet::from_iter(
            removed.filter_map(|it| Some(format!("filter.{}.required", it.subsection.as_ref()?))),
        );
        let mut kept = Config(settings.into_iter().filter(may_stay).collect());
        required.iter().for_each(|key| kept.add(key, "true"));
        Some(kept.to_string().into())
    }

    /// git itself reads the file, so that it cannot find more in it than we did.
    fn parse(&self, contents: &[u8]) -> Option<Vec<Setting>> {
        let git = Git::new(Path::new("/"), &self.context.commands);
        let listing =
            git.run(&["config", "--no-includes", "--null", "--list", "--file", "-"]).bytes(contents).ok()?;
        let setting = |line: &str| {
            line.split_once('\n')
                .map_or_else(|| Setting::new(line, "true"), |(key, value)| Setting::new(key, value))
        };
        Some(String::from_utf8_lossy(&listing).split_terminator('\0').map(setting).collect())
    }

    /// Borrowing from elsewhere on the host would show those objects to the next run.
    fn own_alternates(
        &self,
        folder: &Path,
        contents: &[u8],
        known: Option<&[u8]>,
    ) -> io::Result<Option<Vec<u8>>> {
        let objects = folder.join("objects");
        let (named, known) =
            (alternates(&objects, contents), alternates(&objects, known.unwrap_or_default()));
        let on_host = |it: &PathBuf| {
            real_path(&it.strip_prefix(LENT).map_or_else(|_| it.clone(), |rest| Path::new("/").join(rest)))
        };
        let is_ours = |it: &PathBuf| {
            self.context.is_writable(it)
                || it.parent().is_some_and(self.is_sound)
                || known.iter().any(|known| on_host(known) == *it)
        };
        let kept = Vec::from_iter(named.iter().map(on_host).filter(is_ours));
        if kept.len() < named.len() {
            return Ok(Some(alternates_file(&kept)));
        }
        // A clone made inside names the objects where they were lent.
        if named.iter().any(|it| it.starts_with(LENT)) {
            DISK.replace(&folder.join(ALTERNATES), |draft| DISK.write(draft, alternates_file(&kept)))?;
        }
        Ok(None)
    }

    fn put_aside(&mut self, path: &Path) -> io::Result<()> {
        let named = |suffix: String| {
            PathBuf::from(std::ffi::OsStr::from_bytes(
                &[path.as_os_str().as_bytes(), suffix.as_bytes()].concat(),
            ))
        };
        let aside = Some(named(SUFFIX.into())).filter(|it| DISK.kind(it).is_none());
        let aside = aside.unwrap_or_else(|| named(format!(".{}{SUFFIX}", random::hex::<4>())));
        // The folder may be one that a link of the user's leads to.
        let real = |it: &Path| real_path(it.parent().unwrap_or(it)).join(it.file_name().unwrap_or_default());
        DISK.rename(real(path), real(&aside))?;
        self.set_aside.push([real(path), real(&aside)]);
        Ok(())
    }
}

/// The files of a git folder that could make git run a program, or write elsewhere. Links come first.
fn suspects(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let list = |name: &Path| {
        DISK.list(folder.join(name)).or_else(|_| {
            unlock_folder(&folder.join(name));
            DISK.list(folder.join(name))
        })
    };
    let (mut links, mut files, mut waiting) = (Vec::new(), BTreeSet::new(), vec![PathBuf::new()]);
    while let Some(above) = waiting.pop() {
        for (name, kind) in
            list(&above)?.into_iter().filter(|(name, _)| !name.as_bytes().ends_with(SUFFIX.as_bytes()))
        {
            let path = above.join(&name);
            let text = path.to_str().unwrap_or_default();
            // git's hooks have no dot in their names, unlike its samples.
            let is_hook = above == Path::new("hooks") && !name.as_bytes().contains(&b'.');
            match kind {
                FileType::Directory
                    if FOLDERS.iter().any(|known| path.starts_with(known))
                        || text == "objects"
                        || text == "hooks" =>
                {
                    waiting.push(path)
                }
                FileType::Directory => {}
                FileType::RegularFile if is_hook || FILES.contains(&text) || steps::FILES.contains(&text) => {
                    _ = files.insert(path)
                }
                FileType::RegularFile | FileType::Socket => {}
                _ => links.push(path),
            }
        }
    }
    let linked = Folder::trusted(folder)
        .list("hooks")
        .ok()
        .filter(|_| links.iter().any(|link| link == Path::new("hooks")));
    files.extend(
        linked
            .into_iter()
            .flatten()
            .filter(|(name, _)| !name.as_bytes().contains(&b'.'))
            .map(|(name, _)| Path::new("hooks").join(name)),
    );
    Ok(links.into_iter().chain(files).collect())
}

fn is_valid_index(folder: &Path) -> bool {
    [Hash::Sha1, Hash::Sha256].into_iter().any(|hash| {
        let entries = Index::open(&Folder::exposed(folder), "".as_ref(), hash)
            .and_then(|it| Difference::all(None, it.file.as_ref(), hash));
        entries.is_ok_and(|entries| entries.values().flat_map(|it| &it.after).all(Entry::is_valid))
    })
}

fn inode(folder: &Path) -> u64 {
    DISK.status(folder).ok().flatten().map_or(0, |status| status.st_ino)
}

const FILES: &[&str] = &["config", "config.worktree", "commondir", ALTERNATES];
/// git writes in these, so a link there could lead it to any file of the user's.
const FOLDERS: &[&str] =
    &["refs", "logs", "info", "objects/info", "objects/pack", "rebase-merge", "rebase-apply", "sequencer"];
const SUFFIX: &str = ".untrusted";
