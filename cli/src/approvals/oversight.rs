//! What `run` and `serve` do about approvals, dry runs and deferred writes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};
use sandbox_approvals::Inbox;
use sandbox_common::text::{count, grouped, visible};
use sandbox_policies::Settings;
use sandbox_proxy::Oversight;
use sandbox_proxy::dry_run::{DryRun, DryRunSummary};
use sandbox_receipts::{Keys, RunId};
use sandbox_state::Store;

use super::queue;
use crate::output::say;
use crate::paths;

/// The flags that say what becomes of writes.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Writes")]
pub struct OversightArgs {
    /// What the agent was told to do; `auto` approves only writes that this asks for
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// Send no write: answer each as if it had worked, and list them at the end
    #[arg(long)]
    pub dry_run: bool,
    /// Like --dry-run, and keep the writes in a signed bundle for `sandbox apply`
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    pub defer: Option<PathBuf>,
    #[arg(skip)]
    destination: OnceLock<Destination>,
}

impl OversightArgs {
    /// Builds what the proxy consults. It needs no runtime.
    pub fn open(
        &self,
        settings: &Settings,
        store: Arc<dyn Store>,
        keys: Arc<Keys>,
        run: RunId,
        commands: sandbox_host::HostCommands,
    ) -> anyhow::Result<Arc<Oversight>> {
        let inbox = Inbox::new(
            queue::open(settings, store, keys.clone())?,
            settings,
            run,
            self.task.clone(),
            commands,
        );
        let dry_run = match &self.defer {
            Some(path) => {
                let destination = Destination::reserve(path, keys).with_context(|| cannot_write(path))?;
                self.destination.get_or_init(|| destination);
                let state = paths::state()?;
                let scratch = fs::create_dir_all(&state).and_then(|()| tempfile::tempfile_in(&state));
                Some(DryRun::deferring(run, scratch.with_context(|| cannot_write(&state))?))
            }
            None => self.dry_run.then(DryRun::default),
        };
        Ok(Arc::new(Oversight::new(inbox, dry_run)))
    }

    /// Seals the bundle and prints the closing lines. Call it once the proxy has finished.
    pub fn conclude(&self, oversight: &Oversight) -> anyhow::Result<()> {
        let Some(dry_run) = oversight.dry_run() else {
            let waiting = oversight.inbox().map_or(0, |inbox| inbox.open_ids().len());
            if waiting > 0 {
                let waiting = count(waiting as u64, "write");
                say(format_args!("{waiting} left waiting for approval: see `sandbox approvals list`"));
            }
            return Ok(());
        };
        let summary = dry_run.summary();
        let (writes, asks) = (count(summary.writes, "write"), count(summary.asks, "time"));
        match self.defer.as_ref().zip(self.destination.get()) {
            Some((path, destination)) => {
                destination.fill(dry_run).with_context(|| cannot_write(path))?;
                let path = path.display();
                say(format_args!(
                    "deferred {writes}, which would have asked {asks}; send with `sandbox apply {path}`"
                ));
            }
            None => say(format_args!("dry run: would have sent {writes} and asked {asks}")),
        }
        list(&summary);
        Ok(())
    }
}

fn list(summary: &DryRunSummary) {
    for (title, asks) in &summary.first {
        say(format_args!("  {}{}", if *asks { "[asks] " } else { "       " }, visible(title)));
    }
    let unlisted = summary.writes - summary.first.len() as u64;
    if unlisted > 0 {
        say(format_args!("  and {} more, which the receipts list", grouped(unlisted)));
    }
}

fn cannot_write(path: &Path) -> String {
    format!("--defer cannot write {}", path.display())
}

/// Where the bundle goes. That may be in the workspace, where the agent can plant links, so the
/// folder is held open and the file is always made anew.
struct Destination {
    folder: File,
    name: OsString,
    keys: Arc<Keys>,
}

impl Destination {
    /// Finds out now whether the file can be written, and leaves no earlier bundle to pass for this run's.
    fn reserve(path: &Path, keys: Arc<Keys>) -> io::Result<Self> {
        // It is about to be removed, which must not happen to `/dev/stdout` or a folder.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a plain file"));
        }
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let destination = Self { folder: File::open(folder)?, name: name.to_owned(), keys };
        destination.create()?;
        destination.remove()?;
        Ok(destination)
    }

    fn fill(&self, dry_run: &DryRun) -> io::Result<()> {
        self.keys.sync().map_err(io::Error::other)?;
        let mut file = BufWriter::new(self.create()?);
        dry_run.seal(&self.keys, &mut file)?;
        file.into_inner()?.sync_all()
    }

    fn create(&self) -> io::Result<File> {
        self.remove()?;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        Ok(openat(&self.folder, &*self.name, flags, Mode::from_bits_truncate(0o666))?.into())
    }

    fn remove(&self) -> io::Result<()> {
        match unlinkat(&self.folder, &*self.name, UnlinkatFlags::NoRemoveDir) {
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}
