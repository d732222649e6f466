//! `sandbox receipts prune`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use sandbox_common::private::{self, Durability};
use sandbox_common::text::{count, visible};
use sandbox_receipts::pruned::{Pruned, PrunedRun, RUNS_IN_A_NOTE};
use sandbox_receipts::{Keys, LogFile, Status, Trust, bodies, default_folder, is_gzip};

use super::logs::{Logs, exit_code, name, warn};
use super::ship::awaited_by;
use crate::output::say;
use crate::paths;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("fate").required(true))]
pub struct Args {
    /// The folder of logs [default: that of this host's runs]
    folder: Option<PathBuf>,
    /// Take the runs that ended before this: an age such as 365d, or a date
    #[arg(long, visible_alias = "before", value_name = "TIME", value_parser = cutoff)]
    older_than: Timestamp,
    /// Move them, compressed and with their bodies, into this folder
    #[arg(long, value_name = "FOLDER", group = "fate")]
    archive: Option<PathBuf>,
    /// Delete them and their bodies for good
    #[arg(long, group = "fate")]
    drop: bool,
    /// Only list the logs that would go
    #[arg(long)]
    dry_run: bool,
    /// Trust the public keys in this file, in place of this host's; may be repeated
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let state = paths::state()?;
    let folder = args.folder.clone().unwrap_or_else(|| default_folder(&state));
    ensure!(folder.is_dir(), "{} is not a folder of receipts", name(&folder));
    let folder = folder.canonicalize()?;
    let reader =
        Logs { paths: vec![folder.clone()], last: false, keys: args.keys.clone() }.reader_of_any()?;
    let (mut due, mut worst) = (Vec::new(), Status::Complete);
    for file in &reader.files {
        let log = reader.open(file)?;
        let found = log.verification();
        // A run that was killed has no end.
        let ended = found.ended.map_or_else(|| anyhow::Ok(file.metadata()?.modified()?.try_into()?), Ok)?;
        if ended >= args.older_than || log.is_open() {
            continue;
        }
        match (PrunedRun::of(found), awaited_by(file)?) {
            // A note would vouch for it, and it may be evidence.
            (None, _) => {
                warn(file, found);
                say(format_args!("kept {}, since it does not verify", name(file)));
                worst = worst.max(found.status);
            }
            (_, Some((address, cursor))) => say(format_args!(
                "kept {}, which is yet to be shipped to {}; if that destination is no longer used, delete {}",
                name(file),
                visible(&address),
                name(&cursor)
            )),
            (Some(run), None) => due.push((file, run)),
        }
    }
    reader.bar.finish_and_clear();
    if args.dry_run {
        due.iter().try_for_each(|(file, _)| writeln!(io::stdout(), "{}", name(file)))?;
        say(format_args!("would prune {}", count(due.len() as u64, "log")));
        return Ok(exit_code(worst));
    }

    let archive = args.archive.as_deref().map(|archive| open_archive(archive, &folder)).transpose()?;
    let keys = Keys::open(&state)?;
    // Nothing is removed before its copy and its note are on the disk.
    for batch in due.chunks(RUNS_IN_A_NOTE) {
        for ((file, run), archive) in batch.iter().zip(archive.iter().cycle()) {
            let copy = archive.join(file.strip_prefix(&folder)?);
            copy_into_archive(file, copy, run, &reader.trust)
                .with_context(|| format!("cannot archive {}", name(file)))?;
        }
        Pruned::new(batch.iter().map(|(_, run)| run.clone()).collect(), archive.as_deref())
            .save(&folder, &keys)?;
        for (file, _) in batch {
            remove(file).with_context(|| format!("cannot remove {}", name(file)))?;
        }
    }
    let logs = count(due.len() as u64, "log");
    say(archive
        .map_or_else(|| format!("dropped {logs}"), |archive| format!("moved {logs} to {}", name(&archive))));
    Ok(exit_code(worst))
}

/// Whoever means six months by `6m` would lose all but the last six minutes.
fn cutoff(typed: &str) -> Result<Timestamp, &'static str> {
    let number = typed.trim().strip_suffix(['m', 'M']).map(str::trim_end);
    if number.is_some_and(|it| it.ends_with(|last: char| last.is_ascii_digit())) {
        return Err("`m` could be months or minutes: write 6mo or 6min");
    }
    super::time(typed)
}

fn open_archive(archive: &Path, folder: &Path) -> anyhow::Result<PathBuf> {
    private::create_folder(archive).with_context(|| format!("cannot create {}", name(archive)))?;
    let archive = archive.canonicalize()?;
    ensure!(!archive.starts_with(folder), "the archive must lie outside {}", name(folder));
    Ok(archive)
}

fn copy_into_archive(file: &Path, mut copy: PathBuf, run: &PrunedRun, trust: &Trust) -> anyhow::Result<()> {
    let folder = copy.parent().context("it has no name")?.to_owned();
    private::create_folder(&folder)?;
    let is_packed = is_gzip(file)?;
    if !is_packed {
        copy.add_extension("gz");
    }
    // A copy that is there already was left by a prune that was cut off, or is not ours to replace.
    if !copy.exists() {
        let (mut source, mut draft) = (File::open(file)?, tempfile::NamedTempFile::new_in(&folder)?);
        if is_packed {
            io::copy(&mut source, &mut draft)?;
        } else {
            let mut packer = GzEncoder::new(&mut draft, Compression::default());
            io::copy(&mut source, &mut packer)?;
            packer.finish()?;
        }
        draft.persist_noclobber(&copy)?.sync_all()?;
    }
    let is_same = PrunedRun::of(LogFile::open(&copy, trust)?.verification()).as_ref() == Some(run);
    ensure!(is_same, "{} exists, and is another log; name another archive", name(&copy));

    let (kept, archived) = (bodies::folder_of(file), bodies::folder_of(&copy));
    if is_own_folder(&kept) {
        private::create_folder(&archived)?;
        for body in fs::read_dir(kept)? {
            let body = body?;
            if body.file_type()?.is_file() {
                private::replace(&archived.join(body.file_name()), &fs::read(body.path())?, Durability::Now)?;
            }
        }
    }
    Ok(File::open(folder)?.sync_all()?)
}

fn remove(log: &Path) -> io::Result<()> {
    let kept = bodies::folder_of(log);
    if is_own_folder(&kept) {
        fs::remove_dir_all(kept)?;
    }
    fs::remove_file(log)
}

fn is_own_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
