//! The rows of the page's table, as JSON that is safe inside a `script` element.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use sandbox_common::text::{shorten, visible};

use super::text::LONGEST_TEXT;
use crate::{Call, Decision, Kind};

pub struct Table {
    rows: BufWriter<File>,
    row: Vec<u8>,
    /// Admitted reads, and all other calls. Each has its own limit, so reads crowd out no write.
    counts: [u64; 2],
}

impl Table {
    pub fn new() -> io::Result<Self> {
        Ok(Self { rows: BufWriter::new(tempfile::tempfile()?), row: Vec::new(), counts: [0; 2] })
    }

    pub fn add(&mut self, run: usize, call: &Call) -> io::Result<()> {
        let is_first = self.counts == [0; 2];
        let count = &mut self.counts[usize::from(call.write || call.decision != Decision::Allow)];
        *count += 1;
        if *count > MOST_ROWS {
            return Ok(());
        }
        let (request, outcome) = (call.request(), call.outcome.as_ref().map(ToString::to_string));
        let outcome = outcome.or(call.traffic.map(|traffic| traffic.to_string()));
        let detail = outcome.as_deref().or(call.message.as_deref());
        let by = if call.kind == Kind::Lookup { LOOKUP } else { call.program.as_deref().unwrap_or_default() };
        let [operation, repository, detail] =
            [call.operation.as_deref(), call.repository.as_deref(), detail].map(Option::unwrap_or_default);
        let texts = [&call.agent, &request, operation, repository, call.grounds(), detail, by];
        let texts = texts.map(|text| shorten(text, LONGEST_TEXT));
        let texts = texts.each_ref().map(|text| visible(text));
        let (time, flags) = (call.time.as_millisecond(), [call.write, call.signed].map(u8::from));

        self.row.clear();
        serde_json::to_writer(
            &mut self.row,
            &(run, call.seq, time, call.decision, call.status, flags, texts),
        )?;
        self.rows.write_all(if is_first { b"" } else { b",\n" })?;
        // With no `<`, nothing in the data can end the element or open a comment.
        for (index, piece) in self.row.split(|&byte| byte == b'<').enumerate() {
            self.rows.write_all(if index == 0 { b"" } else { br"\u003c" })?;
            self.rows.write_all(piece)?;
        }
        Ok(())
    }

    /// How many calls have no row.
    pub fn left_out(&self) -> u64 {
        self.counts.iter().map(|count| count.saturating_sub(MOST_ROWS)).sum()
    }

    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let mut rows = self.rows.into_inner()?;
        rows.rewind()?;
        io::copy(&mut rows, out).map(drop)
    }
}

const LOOKUP: &str = "the sandbox's own look-up";
/// A browser stays quick with twice this many.
const MOST_ROWS: u64 = 100_000;
