//! Calls as a table for a spreadsheet.

use std::borrow::Cow;
use std::io::{self, Write};

use sandbox_common::text::visible;

use crate::{Call, Verification};

/// Writes calls as CSV, under a heading.
pub struct Csv<W: Write>(csv::Writer<W>);

impl<W: Write> Csv<W> {
    /// Writes the heading.
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(COLUMNS).map_err(io_error)?;
        Ok(Self(writer))
    }

    /// Writes one row.
    pub fn add(&mut self, log: &Verification, call: &Call) -> io::Result<()> {
        let outcome = call.outcome.as_deref();
        let context = log.header.as_ref().and_then(|header| header.context.as_ref());
        let cells: [&str; COLUMNS.len()] = [
            log.run(),
            &call.seq.to_string(),
            &format!("{:.3}", call.time),
            &call.agent,
            call.kind.as_str(),
            &call.method,
            &call.host,
            &call.path,
            call.operation.as_deref().unwrap_or_default(),
            call.repository.as_deref().unwrap_or_default(),
            if call.write { "true" } else { "false" },
            call.decision.as_str(),
            call.reason.as_deref().unwrap_or_default(),
            call.rule.as_deref().unwrap_or_default(),
            call.approval.as_deref().unwrap_or_default(),
            &text(call.status),
            &outcome.map(ToString::to_string).unwrap_or_default(),
            outcome.and_then(|outcome| outcome.request_id.as_deref()).unwrap_or_default(),
            if call.signed { "true" } else { "false" },
            &call.count.unwrap_or(1).to_string(),
            context.map_or("", |it| &it.user),
            context.and_then(|it| it.machine.as_deref()).unwrap_or_default(),
            call.program.as_deref().unwrap_or_default(),
            call.credential.as_deref().unwrap_or_default(),
            &text(call.address),
            &call.commits.join(" "),
            &text(call.traffic.map(|it| it.sent).or(call.body_bytes)),
            &text(call.traffic.map(|it| it.received)),
        ];
        cells
            .into_iter()
            .try_for_each(|cell| self.0.write_field(inert(cell).as_bytes()))
            .map_err(io_error)?;
        self.0.write_record([""; 0]).map_err(io_error)
    }

    /// Writes out what is buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

/// An apostrophe keeps a spreadsheet from running a cell, also where it splits cells at semicolons.
fn inert(cell: &str) -> Cow<'_, str> {
    let cell = visible(cell);
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    if !cell.split(';').any(is_formula) {
        return cell;
    }
    let parts =
        cell.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.to_owned() });
    parts.collect::<Vec<_>>().join(";").into()
}

/// Keeps the kind of an I/O error, by which a closed pipe is told from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

const COLUMNS: [&str; 28] = [
    "run",
    "seq",
    "time",
    "agent",
    "kind",
    "method",
    "host",
    "path",
    "operation",
    "repository",
    "write",
    "decision",
    "reason",
    "rule",
    "approval",
    "status",
    "outcome",
    "request_id",
    "signed",
    "count",
    "user",
    "machine",
    "program",
    "credential",
    "address",
    "commits",
    "bytes_sent",
    "bytes_received",
];
