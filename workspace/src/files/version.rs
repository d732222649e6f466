//! What a file holds at one time, named as git would name it, and the store that keeps such contents.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::time::{ClockId, clock_gettime};
use rustix::fs::{FileType, Stat};
use sandbox_common::private::{self, Durability};
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::folder::{DISK, DRAFT};
use super::stored::RawPath;

/// A plain file or a symbolic link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub mode: u32,
    /// git's id of the contents or, for a file that was not read, what `stat` says of it.
    pub id: String,
}

/// Files by their path from some folder.
pub type Files = BTreeMap<RawPath, Version>;

/// Tells, without reading a file, that it has not changed. No process can set the time of a change back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: Time,
    pub changed: Time,
}

/// Seconds and nanoseconds, by the clock that stamps files.
pub type Time = (i64, u32);

/// The hash that names a repository's objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Hash {
    #[default]
    Sha1,
    Sha256,
}

/// A [`Hash`] at work.
pub enum Hasher {
    Sha1(Sha1),
    Sha256(Sha256),
}

/// Contents by their ids, in a folder that no agent can reach.
#[derive(Clone)]
pub struct Store(pub PathBuf);

/// As in git, only the owner's right to execute tells modes apart.
impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
            && self.is_link() == other.is_link()
            && (self.is_link() || (self.mode ^ other.mode) & 0o100 == 0)
    }
}

impl Version {
    /// What is at `path` now. `None` for anything but a file or a link.
    pub fn of(path: &Path, hash: Hash) -> io::Result<Option<Self>> {
        Self::copy(path, hash, &mut io::sink())
    }

    /// Stands for a file that is too large to read.
    pub fn unread(mode: u32, Stamp { inode, size, modified, .. }: Stamp) -> Self {
        Self { mode, id: format!("{UNREAD}{inode}-{size}-{}.{}", modified.0, modified.1) }
    }

    /// What is at `path` now, in a form that can be compared with this.
    pub fn now(&self, path: &Path) -> io::Result<Option<Self>> {
        if !self.is_unread() {
            return Self::of(path, Hash::of(&self.id));
        }
        Ok(DISK.status(path)?.map(|status| Self::unread(status.st_mode, Stamp::of(&status))))
    }

    pub fn is_unread(&self) -> bool {
        self.id.starts_with(UNREAD)
    }

    pub fn is_link(&self) -> bool {
        FileType::from_raw_mode(self.mode).is_symlink()
    }

    fn copy(path: &Path, hash: Hash, copy: &mut impl Write) -> io::Result<Option<Self>> {
        let Some(Stat { st_mode: mode, .. }) = DISK.status(path)? else { return Ok(None) };
        if FileType::from_raw_mode(mode).is_symlink() {
            let target = DISK.read_link(path)?;
            copy.write_all(target.as_os_str().as_bytes())?;
            let id = hash.object("blob", target.as_os_str().as_bytes());
            return Ok((!is_placeholder(&target)).then_some(Self { mode, id }));
        }
        let Some(file) = DISK.file(path)? else { return Ok(None) };
        let size = file.metadata()?.len();
        let mut hasher = hash.start();
        write!(hasher, "blob {size}\0")?;
        io::copy(&mut file.take(size), &mut Both(&mut hasher, copy))?;
        Ok(Some(Self { mode, id: hex::encode(hasher.finish()) }))
    }
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between processors")]
    pub fn of(status: &Stat) -> Self {
        Self {
            inode: status.st_ino,
            size: status.st_size as u64,
            modified: (status.st_mtime as i64, status.st_mtime_nsec as u32),
            changed: (status.st_ctime as i64, status.st_ctime_nsec as u32),
        }
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        Ok(Self::of(&rustix::fs::fstat(file)?))
    }
}

impl Hash {
    pub fn of(id: &str) -> Self {
        if id.len() == 64 { Self::Sha256 } else { Self::Sha1 }
    }

    /// Of an id, in bytes.
    pub fn length(self) -> usize {
        if self == Self::Sha1 { 20 } else { 32 }
    }

    pub fn start(self) -> Hasher {
        if self == Self::Sha1 { Hasher::Sha1(Sha1::new()) } else { Hasher::Sha256(Sha256::new()) }
    }

    /// The id of a git object.
    pub fn object(self, kind: &str, contents: &[u8]) -> String {
        let mut hasher = self.start();
        hasher.update(format!("{kind} {}\0", contents.len()).as_bytes());
        hasher.update(contents);
        hex::encode(hasher.finish())
    }
}

impl Hasher {
    pub fn finish(self) -> Vec<u8> {
        match self {
            Self::Sha1(hasher) => hasher.finalize().to_vec(),
            Self::Sha256(hasher) => hasher.finalize().to_vec(),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes to two places.
pub struct Both<A, B>(pub A, pub B);

impl<A: Write, B: Write> Write for Both<A, B> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).and_then(|()| self.1.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().and_then(|()| self.1.flush())
    }
}

impl Store {
    /// Keeps what is at `path` now.
    pub fn keep(&self, path: &Path, hash: Hash) -> io::Result<Option<Version>> {
        // Reading twice is cheaper than writing what is here already, as most is.
        match Version::of(path, hash)? {
            Some(version) if !self.has(&version) => {}
            known => return Ok(known),
        }
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        let Some(version) = Version::copy(path, hash, &mut draft)? else { return Ok(None) };
        draft.persist(self.file(&version))?;
        Ok(Some(version))
    }

    /// Keeps the file at `root`, or all files in that folder but for those in `skipped`.
    pub fn keep_all(&self, root: &Path, skipped: &[RawPath]) -> io::Result<Files> {
        let (mut files, mut waiting) = (Files::new(), vec![PathBuf::new()]);
        while let Some(name) = waiting.pop() {
            let path = within(root, &name);
            if skipped.iter().any(|skipped| **skipped == *name) {
                continue;
            } else if DISK.kind(&path) == Some(FileType::Directory) {
                let inner = DISK.list(&path)?.into_iter().map(|(inner, _)| inner);
                waiting.extend(
                    inner.filter(|it| !it.as_bytes().starts_with(DRAFT.as_bytes())).map(|it| name.join(it)),
                );
            } else {
                files.extend(self.keep(&path, Hash::Sha1)?.map(|version| (name.into(), version)));
            }
        }
        Ok(files)
    }

    /// Keeps contents that are in no file yet.
    pub fn add(&self, contents: &[u8], mode: u32) -> io::Result<Version> {
        let version = Version { mode, id: Hash::Sha1.object("blob", contents) };
        private::replace(&self.file(&version), contents, Durability::Later).map(|()| version)
    }

    pub fn has(&self, version: &Version) -> bool {
        self.file(version).exists()
    }

    pub fn file(&self, version: &Version) -> PathBuf {
        self.0.join(&version.id)
    }

    /// Makes a file that does not exist yet.
    pub fn create(&self, version: &Version, path: &Path) -> io::Result<()> {
        if version.is_link() {
            return DISK
                .create_link(path, std::ffi::OsStr::from_bytes(&fs::read(self.file(version))?).as_ref());
        }
        self.fill(version, &mut DISK.create(path, 0o600)?)
    }

    /// Writes over a file in place, which keeps a mount of it.
    pub fn fill(&self, version: &Version, file: &mut File) -> io::Result<()> {
        let mut source = File::open(self.file(version))?;
        file.set_len(0)?;
        file.rewind()?;
        io::copy(&mut source, file)?;
        file.set_permissions(Permissions::from_mode(version.mode & 0o777))
    }

    /// Puts `version` at `path` in one step, or removes what is there.
    pub fn restore(&self, version: Option<&Version>, path: &Path) -> io::Result<()> {
        let Some(version) = version else { return DISK.remove(path) };
        if DISK.kind(path) == Some(FileType::Directory) {
            DISK.remove_folder(path);
        }
        DISK.replace(path, |draft| self.create(version, draft))
    }
}

/// When a file was made, if its file system knows.
pub fn born(path: &Path) -> Option<Time> {
    let time = fs::symlink_metadata(path).ok()?.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    Some((time.as_secs() as i64, time.subsec_nanos()))
}

/// Now, by the clock that stamps files.
pub fn now() -> Time {
    clock_gettime(ClockId::CLOCK_REALTIME_COARSE).map_or((0, 0), |now| (now.tv_sec(), now.tv_nsec() as u32))
}

/// `root.join(name)`, with no slash at the end if `name` is empty.
pub fn within(root: &Path, name: &Path) -> PathBuf {
    if name.as_os_str().is_empty() { root.to_owned() } else { root.join(name) }
}

/// Where the link leads that stands on the host for a new file which is held. A mount needs something to sit
/// on, and a link to nowhere is no file to any program that looks for one.
pub fn placeholder(run: &str) -> PathBuf {
    Path::new(PLACEHOLDERS).join(run)
}

fn is_placeholder(target: &Path) -> bool {
    target.starts_with(PLACEHOLDERS)
}

const PLACEHOLDERS: &str = "/dev/null/held-by-sandbox";
const UNREAD: &str = "unread-";
