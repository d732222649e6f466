//! Who is signed in. Sessions are files, so that they outlast a restart, and hold only digests of secrets.
//!
//! A session has two secrets. A browser sends its cookie to every port of the host, even to a server
//! that an agent publishes there. So the page also keeps a key, in storage that only its own port can read.

use std::path::PathBuf;
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};
use sandbox_common::private::{self, Durability};
use sandbox_common::random;
use serde::{Deserialize, Serialize};

use crate::digest::digest;

pub struct Sessions {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub who: Who,
    key_sha256: String,
    expires: Timestamp,
}

/// How a person came in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Who {
    Link,
    Provider { issuer: String, subject: String, email: Option<String> },
}

/// What the browser gets.
pub struct Secrets {
    pub cookie: String,
    pub key: String,
}

impl Sessions {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn start(&self, who: Who, lifetime: SignedDuration) -> io::Result<Secrets> {
        private::create_folder(&self.folder)?;
        self.sweep()?;
        let secrets = Secrets { cookie: random::hex::<32>(), key: random::hex::<32>() };
        let session = Session { who, key_sha256: digest(&secrets.key), expires: Timestamp::now() + lifetime };
        let record = serde_json::to_vec(&Stored::One(session))?;
        private::replace(&self.path(&secrets.cookie), &record, Durability::Later)?;
        Ok(secrets)
    }

    /// The session of this cookie, unless it has ended or cannot be read.
    pub fn find(&self, cookie: &str) -> Option<Session> {
        read(self.path(cookie)).filter(|session| Timestamp::now() < session.expires)
    }

    pub fn end(&self, cookie: &str) -> io::Result<()> {
        fs::remove_file(self.path(cookie))
    }

    fn sweep(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if read(path.clone()).is_some_and(|session| session.expires <= Timestamp::now()) {
                // Another sign-in may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn path(&self, cookie: &str) -> PathBuf {
        self.folder.join(digest(cookie))
    }
}

impl Session {
    pub fn has_key(&self, key: &[u8]) -> bool {
        digest(key) == self.key_sha256
    }

    /// Stands in for the key in a link, which cannot carry a header. It opens only `subject`.
    pub fn pass(&self, subject: &str) -> String {
        digest(format!("{} {subject}", self.key_sha256))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    One(Session),
}

fn read(path: PathBuf) -> Option<Session> {
    let Stored::One(session) = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    Some(session)
}
