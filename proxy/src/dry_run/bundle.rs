//! The file of deferred writes.
//!
//! Line one is a seal, which signs line two, the manifest. The bodies follow, back to back. The
//! manifest gives each one's length and digest, so no byte of the file can change unnoticed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName};
use sandbox_github::dry_run::Placeholder;
use sandbox_policies::call::{Body, Request, Spool};
use sandbox_receipts::{Keys, RunId, Trust};
use sandbox_state::approvals::Proposal;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// One kept write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deferred {
    /// The write as a person is shown it.
    pub shown: Proposal,
    /// The ids that the agent was given for what this write creates.
    pub stand_ins: Vec<Placeholder>,
    /// The repositories that the run had read by then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    host: String,
    path_and_query: String,
    headers: BTreeMap<String, String>,
    /// Whether the body is one that the proxy keeps on disk: a pack or an upload.
    is_spooled: bool,
    length: u64,
    #[serde(with = "hex")]
    sha256: [u8; 32],
}

/// A bundle that is being collected. It has no name until it is sealed, so the agent cannot touch it.
pub(super) struct Collector {
    run: RunId,
    bodies: File,
    length: u64,
    manifest_length: u64,
    writes: Vec<Deferred>,
}

/// A bundle whose signature and bodies have been checked.
pub struct Bundle {
    /// The digest of its manifest, which names it.
    pub digest: String,
    /// The run that deferred them.
    pub run: String,
    /// Its writes, in order.
    pub writes: Vec<Deferred>,
    file: BufReader<File>,
    bodies_start: u64,
}

/// Why a bundle cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a bundle of `sandbox run --defer`, or it is damaged")]
    Unreadable,
    #[error("it has version {0}, and this sandbox reads version {VERSION}")]
    Version(u32),
    #[error(
        "its signature is not that of a trusted key; if it comes from another machine, save \
         `sandbox keys public` there and pass that file as --key"
    )]
    Untrusted,
    #[error("it was altered or cut short after it was signed")]
    Altered,
    #[error("it is full: a bundle holds {MOST_WRITES} writes, 4 GiB of bodies and 64 MiB of descriptions")]
    Full,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Seal {
    sandbox_bundle: u32,
    key: String,
    signature: String,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// Two runs may defer the same writes, and each bundle must then be applied.
    run: String,
    writes: Vec<Deferred>,
}

impl Collector {
    pub fn new(run: RunId, bodies: File) -> Self {
        Self { run, bodies, length: 0, manifest_length: 0, writes: Vec::new() }
    }

    /// Keeps a write whose body is read from `body`. After a failure, the bundle is as it was.
    pub fn keep(
        &mut self,
        request: &Request,
        body: impl Read,
        read: Vec<String>,
        shown: Proposal,
        stand_ins: Vec<Placeholder>,
    ) -> Result<(), BundleError> {
        let length = request.body.length();
        if self.writes.len() >= MOST_WRITES || self.length + length > MOST_BYTES {
            return Err(BundleError::Full);
        }
        self.bodies.seek(SeekFrom::Start(self.length))?;
        let header =
            |name: &HeaderName| Some((name.to_string(), request.headers.get(name)?.to_str().ok()?.into()));
        let write = Deferred {
            shown,
            stand_ins,
            read,
            host: request.host.clone(),
            path_and_query: request.path_and_query.to_string(),
            headers: KEPT_HEADERS.iter().filter_map(header).collect(),
            is_spooled: request.body.in_memory().is_none(),
            length,
            sha256: copy(body, length, &mut self.bodies)?,
        };
        let manifest_length = self.manifest_length + line(&write)?.len() as u64;
        if manifest_length > LARGEST_MANIFEST {
            return Err(BundleError::Full);
        }
        (self.length, self.manifest_length) = (self.length + length, manifest_length);
        self.writes.push(write);
        Ok(())
    }

    pub fn seal(&mut self, keys: &Keys, mut out: impl Write) -> io::Result<()> {
        let manifest =
            line(&Manifest { run: self.run.to_string(), writes: std::mem::take(&mut self.writes) })?;
        let signature = keys.sign(CONTEXT, &manifest);
        out.write_all(&line(&Seal { sandbox_bundle: VERSION, key: keys.public().id(), signature })?)?;
        out.write_all(&manifest)?;
        self.bodies.rewind()?;
        io::copy(&mut (&self.bodies).take(self.length), &mut out).map(drop)
    }
}

impl Bundle {
    /// Reads and checks the whole file.
    pub fn open(path: &Path, trust: &Trust) -> Result<Self, BundleError> {
        let mut file = BufReader::new(File::open(path)?);
        let mut next_line = |limit| {
            let mut line = Vec::new();
            (&mut file).take(limit).read_until(b'\n', &mut line).map(|_| line)
        };
        let seal: Seal = serde_json::from_slice(&next_line(1 << 10)?).map_err(|_| BundleError::Unreadable)?;
        if seal.sandbox_bundle != VERSION {
            return Err(BundleError::Version(seal.sandbox_bundle));
        }
        let manifest = next_line(LARGEST_MANIFEST + 1024)?;
        let mut signers = trust.keys().iter().filter(|key| key.id() == seal.key).peekable();
        signers.peek().ok_or(BundleError::Untrusted)?;
        let signer = signers
            .find(|key| key.verify(CONTEXT, &manifest, &seal.signature))
            .ok_or(BundleError::Altered)?;
        let Manifest { run, writes } =
            serde_json::from_slice(&manifest).map_err(|_| BundleError::Unreadable)?;
        if !trust.accepts(signer, RunId::start_of(&run)) {
            return Err(BundleError::Untrusted);
        }
        let bodies_start = file.stream_position()?;
        writes.iter().try_for_each(|write| write.copy_body(&mut file, io::sink()))?;
        if !file.fill_buf()?.is_empty() {
            return Err(BundleError::Altered);
        }
        Ok(Self { digest: hex::encode(Sha256::digest(&manifest)), run, writes, file, bodies_start })
    }

    /// The request of a write. Its body is checked again, as the file may have changed.
    pub fn request(&mut self, index: usize, spool_folder: &Path) -> Result<Request, BundleError> {
        let before: u64 = self.writes[..index].iter().map(|write| write.length).sum();
        self.file.seek(SeekFrom::Start(self.bodies_start + before))?;
        let write = &self.writes[index];
        let body = if write.is_spooled {
            let file = tempfile::tempfile_in(spool_folder)?;
            write.copy_body(&mut self.file, &file)?;
            Body::Spool(Spool { file: Arc::new(file), length: write.length, sha256: write.sha256 })
        } else {
            let mut bytes = Vec::new();
            write.copy_body(&mut self.file, &mut bytes)?;
            if bytes.is_empty() { Body::Empty } else { Body::Bytes(bytes.into()) }
        };
        write.request(body).ok_or(BundleError::Unreadable)
    }
}

impl Deferred {
    fn copy_body(&self, from: impl Read, to: impl Write) -> Result<(), BundleError> {
        if copy(from, self.length, to)? == self.sha256 { Ok(()) } else { Err(BundleError::Altered) }
    }

    fn request(&self, body: Body) -> Option<Request> {
        let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
        Some(Request {
            method: self.shown.method.parse().ok()?,
            host: self.host.clone(),
            path_and_query: self.path_and_query.parse().ok()?,
            headers: self.headers.iter().map(header).collect::<Option<HeaderMap>>()?,
            body,
        })
    }
}

/// Copies at most `length` bytes, and gives their digest.
fn copy(from: impl Read, length: u64, mut to: impl Write) -> io::Result<[u8; 32]> {
    let (mut from, mut digest) = (BufReader::with_capacity(1 << 16, from.take(length)), Sha256::new());
    loop {
        let chunk = from.fill_buf()?;
        if chunk.is_empty() {
            return Ok(digest.finalize().into());
        }
        digest.update(chunk);
        to.write_all(chunk)?;
        let copied = chunk.len();
        from.consume(copied);
    }
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

const VERSION: u32 = 1;
const CONTEXT: &str = "bundle";
const MOST_WRITES: usize = 1000;
const MOST_BYTES: u64 = 4 << 30;
const LARGEST_MANIFEST: u64 = 64 << 20;

/// The headers that shape a write or its reply. Others could carry what nobody was shown.
static KEPT_HEADERS: [HeaderName; 5] =
    [ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT, HeaderName::from_static("x-github-api-version")];
