//! The host's signing key, and the public keys that a reader trusts.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jiff::Timestamp;
use sandbox_common::private::{self, Durability};
use secrecy::{ExposeSecret, SecretString};

use crate::note::{SigningKey, statement};
use crate::{Error, PublicKey, Result, Trust, TrustedKey};

/// The variable that supplies the host key on a throwaway machine. Keep it from the agent.
pub const SIGNING_KEY_VARIABLE: &str = "SANDBOX_SIGNING_KEY";

/// This host's signing key.
pub struct Keys {
    key: SigningKey,
    state: PathBuf,
}

impl Keys {
    /// The key in [`SIGNING_KEY_VARIABLE`], or else the one in the state folder, made on first use.
    ///
    /// Nothing is synced. A new key reaches the disk with the first log that is made durable, or
    /// through [`Keys::sync`].
    pub fn open(state: &Path) -> Result<Self> {
        let key = match current_key(state)? {
            Some(key) => key,
            None => {
                let _lock = lock(state)?;
                // Another run may have made it while we waited.
                stored_key(state)?.map_or_else(|| store_new_key(state, Durability::Later), Ok)?
            }
        };
        Ok(Self { key, state: state.to_owned() })
    }

    /// A new key that is stored nowhere: its text for [`SIGNING_KEY_VARIABLE`], and its public half.
    pub fn generate() -> Result<(SecretString, PublicKey)> {
        let key = SigningKey::generate(HOST_KEY_NAME);
        Ok((key.export(), key.public))
    }

    /// Replaces the stored key and returns the new public key. The old one stays trusted for the runs
    /// that started before `until`, or before now.
    pub fn rotate(state: &Path, until: Option<Timestamp>) -> Result<PublicKey> {
        if supplied_key()?.is_some() {
            let problem = "it is set, so the stored key is not in use; replace its value with one from \
                           `sandbox keys generate`, or unset it";
            return Err(Error::Invalid { place: SIGNING_KEY_VARIABLE.into(), problem: problem.into() });
        }
        let _lock = lock(state)?;
        let known = Trust::host(state)?;
        let retire = |until: Option<Timestamp>| {
            let ended = |it: TrustedKey| TrustedKey { until: it.until.or(until), ..it };
            let lines: String = known.entries().map(|it| format!("{}\n", ended(it))).collect();
            replace(state, RETIRED_FILE, &lines, Durability::Now)
        };
        // Retire first: a crash in between then leaves the old key both current and retired. Its end is
        // taken last, since a run may start with it until it has been replaced.
        retire(None)?;
        let key = store_new_key(state, Durability::Now)?.public;
        retire(Some(until.unwrap_or_else(Timestamp::now)))?;
        Ok(key)
    }

    /// The key as it is now, which after a rotation is another.
    pub fn current(&self) -> Result<Self> {
        Self::open(&self.state)
    }

    /// The public half.
    pub fn public(&self) -> &PublicKey {
        &self.key.public
    }

    /// Signs `message` for the one use that `context` names. [`PublicKey::verify`] checks it.
    pub fn sign(&self, context: &str, message: &[u8]) -> String {
        self.key.sign(&statement(context, message))
    }

    /// Makes the stored key durable. Call it before anything durable comes to depend on the key.
    pub fn sync(&self) -> Result<()> {
        sync_existing(&self.stored_paths())
    }

    pub(crate) fn state(&self) -> &Path {
        &self.state
    }

    /// The key's file and the folders that lead to it.
    pub(crate) fn stored_paths(&self) -> Vec<PathBuf> {
        self.state.join(FOLDER).join(SIGNING_FILE).ancestors().take(4).map(Path::to_owned).collect()
    }
}

impl Trust {
    /// The keys in `files`, one a line. With no files, this host's own.
    pub fn load(files: &[PathBuf], state: &Path) -> Result<Self> {
        if files.is_empty() {
            return Self::host(state);
        }
        let mut keys: Vec<TrustedKey> = Vec::new();
        for file in files {
            let found = read_keys(file)?;
            if found.is_empty() {
                return Err(Error::invalid(file, "no key in it; save the output of `sandbox keys public`"));
            }
            keys.extend(found);
        }
        Ok(keys.into_iter().collect())
    }

    /// This host's keys, the current one first. Unlike [`Keys::open`], it creates nothing.
    pub fn host(state: &Path) -> Result<Self> {
        let current =
            [supplied_key()?, stored_key(state)?].into_iter().flatten().map(|key| key.public.into());
        Ok(current.chain(read_keys_if_any::<TrustedKey>(&state.join(FOLDER).join(RETIRED_FILE))?).collect())
    }
}

fn current_key(state: &Path) -> Result<Option<SigningKey>> {
    supplied_key()?.map_or_else(|| stored_key(state), |key| Ok(Some(key)))
}

/// An empty variable counts as unset: that is what CI makes of a secret that does not exist.
fn supplied_key() -> Result<Option<SigningKey>> {
    let text = env::var_os(SIGNING_KEY_VARIABLE).unwrap_or_default();
    Ok(parse_keys(&text.to_string_lossy(), SIGNING_KEY_VARIABLE)?.pop())
}

/// An empty file counts as none: that is what a power cut leaves of a key that was never synced.
fn stored_key(state: &Path) -> Result<Option<SigningKey>> {
    Ok(read_keys_if_any(&state.join(FOLDER).join(SIGNING_FILE))?.pop())
}

fn store_new_key(state: &Path, durability: Durability) -> Result<SigningKey> {
    let key = SigningKey::generate(HOST_KEY_NAME);
    replace(state, SIGNING_FILE, &format!("{}\n", key.export().expose_secret()), durability)?;
    Ok(key)
}

fn replace(state: &Path, name: &str, contents: &str, durability: Durability) -> Result<()> {
    let path = state.join(FOLDER).join(name);
    private::replace(&path, contents.as_bytes(), durability).map_err(Error::file("write", &path))
}

/// Keeps other processes from changing the keys until the result is dropped.
fn lock(state: &Path) -> Result<File> {
    open_locked(&state.join(FOLDER).join("lock"))
}

/// Opens a private file, making it and its folders if need be, and waits for its lock.
pub(crate) fn open_locked(path: &Path) -> Result<File> {
    create_parent(path)?;
    let file = private::options().read(true).write(true).create(true).truncate(false).open(path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(Error::file("open", path))
}

/// Makes the folders that lead to `path`, for this user alone.
pub(crate) fn create_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    private::create_folder(folder).map_err(Error::file("create", folder))
}

/// Syncs files and folders. One that is missing or not ours to read holds nothing that we wrote.
pub(crate) fn sync_existing(paths: &[PathBuf]) -> Result<()> {
    use io::ErrorKind::{InvalidInput, NotFound, PermissionDenied};
    paths.iter().try_for_each(|path| match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems cannot sync a folder, and call the request invalid.
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied | InvalidInput) => Ok(()),
        result => result.map_err(Error::file("sync", path)),
    })
}

fn read_keys_if_any<K: FromStr<Err = &'static str>>(path: &Path) -> Result<Vec<K>> {
    match read_keys(path) {
        Err(Error::File { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        result => result,
    }
}

fn read_keys<K: FromStr<Err = &'static str>>(path: &Path) -> Result<Vec<K>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_KEY_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(Error::file("read", path))? as u64 > LARGEST_KEY_FILE {
        return Err(Error::invalid(path, "larger than 1 MiB, so not a key file"));
    }
    let text =
        String::from_utf8(bytes).map_err(|_| Error::invalid(path, "not UTF-8 text; save it as UTF-8"))?;
    parse_keys(&text, &path.display().to_string())
}

/// One key a line. Errors never quote the line, which may be a secret.
fn parse_keys<K: FromStr<Err = &'static str>>(text: &str, source: &str) -> Result<Vec<K>> {
    // Files that were joined with `cat` have a byte order mark on any line.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            let place = || format!("{source}, line {number}");
            line.parse().map_err(|problem: &str| Error::Invalid { place: place(), problem: problem.into() })
        })
        .collect()
}

const HOST_KEY_NAME: &str = "sandbox-host";
const FOLDER: &str = "keys";
const SIGNING_FILE: &str = "signing.key";
const RETIRED_FILE: &str = "retired.pub";
const LARGEST_KEY_FILE: u64 = 1 << 20;
