//! Finds the logs that a command names, and verifies each before it is read.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sandbox_common::text::{count, visible};
use sandbox_receipts::{
    Call, LogFile, Proof, Status, Trust, Verification, default_folder, find_logs, is_log,
};

use crate::output::{self, Destination};
use crate::paths;

/// Which logs to read, and whose signatures count.
#[derive(clap::Args)]
pub struct Logs {
    /// Logs, folders of logs, or ids of runs [default: every run of this host]
    #[arg(value_name = "RECEIPTS")]
    pub paths: Vec<PathBuf>,
    /// Only the latest of these runs
    #[arg(long)]
    pub last: bool,
    /// Trust the public keys in this file, in place of this host's; may be repeated
    #[arg(long = "key", value_name = "FILE")]
    pub keys: Vec<PathBuf>,
}

impl Logs {
    /// The files, in the order given, and by name within a folder.
    pub fn files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let own = default_folder(&paths::state()?);
        let mut files = if self.paths.is_empty() && own.is_dir() { find_logs(&own)? } else { Vec::new() };
        for path in &self.paths {
            let run = own.join(path).with_added_extension("jsonl");
            files.extend(find_logs(if !path.exists() && run.is_file() { &run } else { path })?);
        }
        if self.last {
            // `--receipts` may have given them any names.
            let latest =
                files.into_iter().max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok());
            return Ok(Vec::from_iter(latest));
        }
        Ok(files)
    }

    pub fn trust(&self) -> anyhow::Result<Trust> {
        Ok(Trust::load(&self.keys, &paths::state()?)?)
    }

    /// Fails if what was named holds no log.
    pub fn reader(&self) -> anyhow::Result<Reader> {
        let files = self.files()?;
        if let ([], Some(folder)) = (&files[..], self.paths.first()) {
            bail!("{} holds no receipts: no file in it ends in .jsonl", folder.display());
        }
        let bytes = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        let bar = if bytes < BYTES_WORTH_A_BAR { ProgressBar::hidden() } else { ProgressBar::new(bytes) };
        let style = ProgressStyle::with_template("Reading receipts {wide_bar} {percent:>3}%, {eta} left")?;
        Ok(Reader {
            files,
            trust: self.trust()?,
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
        })
    }
}

/// Logs that are about to be read, one at a time.
pub struct Reader {
    pub files: Vec<PathBuf>,
    pub trust: Trust,
    /// Drawn only on a terminal.
    pub bar: ProgressBar,
}

impl Reader {
    /// Verifies one log.
    pub fn open(&self, file: &Path) -> anyhow::Result<LogFile> {
        Ok(LogFile::open_with_progress(file, &self.trust, &mut |bytes| self.bar.inc(bytes))?)
    }

    /// Gives `take` every call, and says so when a log does not verify. Returns the worst verdict.
    pub fn each_call(
        &self,
        mut take: impl FnMut(&Verification, Call) -> anyhow::Result<()>,
    ) -> anyhow::Result<Status> {
        self.each_log(|log, calls| {
            for call in calls {
                take(log.verification(), call?)?;
            }
            for (reason, number) in &log.verification().counted {
                let refusals = format!("{} ({})", count(*number, "more refusal"), visible(reason));
                self.bar.suspend(|| {
                    output::say(format_args!(
                        "{}: {refusals} came too fast to be recorded singly",
                        name(log.path())
                    ))
                });
            }
            Ok(())
        })
    }

    /// As [`Reader::each_call`], for a reader that has something to say of a log without calls.
    pub fn each_log(
        &self,
        mut take: impl FnMut(
            &LogFile,
            &mut dyn Iterator<Item = sandbox_receipts::Result<Call>>,
        ) -> anyhow::Result<()>,
    ) -> anyhow::Result<Status> {
        const STEP: usize = 4096;
        // Each log is read twice.
        self.bar.inc_length(self.bar.length().unwrap_or_default());
        let mut worst = Status::Complete;
        for file in &self.files {
            ensure!(
                Proof::find(file)?.is_none(),
                "{} is a proof, which only `receipts verify` reads",
                name(file)
            );
            let log = self.open(file)?;
            self.bar.suspend(|| warn(file, log.verification()));
            worst = worst.max(log.verification().status);
            let (start, length) = (self.bar.position(), file.metadata()?.len());
            let step = length * STEP as u64 / log.verification().calls.max(1);
            let counted = log.calls().enumerate().inspect(|(index, _)| {
                if index % STEP == STEP - 1 {
                    self.bar.inc(step);
                }
            });
            take(&log, &mut counted.map(|(_, call)| call))?;
            self.bar.set_position(start + length);
        }
        self.bar.finish_and_clear();
        Ok(worst)
    }
}

/// Says so if a log is not complete.
pub fn warn(file: &Path, found: &Verification) {
    if found.status != Status::Complete {
        output::say(format_args!("{}: {found}", name(file)));
    }
}

/// A file's name, safe to print.
pub fn name(file: &Path) -> String {
    visible(&file.to_string_lossy()).into_owned()
}

/// How a reader exits. Unlike `verify`, it is content with a run that is still going.
pub fn exit_code(status: Status) -> ExitCode {
    super::verify::exit_code(if status == Status::Unfinished { Status::Complete } else { status })
}

/// Opens `--output`, unless that would destroy a log.
pub fn open_output(destination: &Destination) -> anyhow::Result<BufWriter<Box<dyn Write>>> {
    if let Some(path) = &destination.output {
        ensure!(
            !is_log(path),
            "{} holds receipts, which are never overwritten; name another file",
            path.display()
        );
    }
    destination.open()
}

/// Less is read before a bar could be seen.
const BYTES_WORTH_A_BAR: u64 = 16 << 20;
