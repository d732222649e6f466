//! Where commands write: results to stdout or a file, remarks to stderr.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use nix::sys::termios::{FlushArg, tcflush};
use serde::Serialize;

/// The flags of every command that lists things.
#[derive(clap::Args)]
pub struct Listing {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub destination: Destination,
}

/// The `--output` flag.
#[derive(clap::Args)]
pub struct Destination {
    /// Write to this file in place of stdout
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Destination {
    /// Whether the file's name has this extension.
    pub fn ends_in(&self, extension: &str) -> bool {
        self.output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|it| it.eq_ignore_ascii_case(extension))
    }

    /// A buffered writer. Flush it, or a full disk goes unnoticed.
    pub fn open(&self) -> anyhow::Result<BufWriter<Box<dyn Write>>> {
        Ok(BufWriter::new(match &self.output {
            Some(path) => {
                Box::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?)
            }
            None => Box::new(io::stdout().lock()),
        }))
    }
}

/// Writes `value` as one line of JSON.
pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// Writes rows in aligned columns. Cells that hold outside text must have been made visible.
pub fn table<const N: usize>(
    out: &mut impl Write,
    heading: [&str; N],
    rows: &[[String; N]],
) -> io::Result<()> {
    let heading = heading.map(str::to_owned);
    let rows = || std::iter::once(&heading).chain(rows);
    let widths: [usize; N] =
        std::array::from_fn(|column| rows().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in rows() {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', width + 2 - cell.chars().count()));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// A remark on stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub fn say(remark: impl Display) {
    let _ = writeln!(io::stderr(), "sandbox: {remark}");
}

/// Asks on stderr, and reads the answer from stdin. `None` if that has ended.
pub fn confirm(question: &str) -> io::Result<Option<bool>> {
    // What was typed before the question is no answer to it.
    if io::stdin().is_terminal() {
        tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    Ok((io::stdin().read_line(&mut answer)? > 0)
        .then(|| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// Whether the error is that the reader of our output went away.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
