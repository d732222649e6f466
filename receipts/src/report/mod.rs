//! One page about some runs, in HTML or Markdown. Memory stays bounded however many calls there are.

mod concerns;
mod page;
mod table;
mod text;
mod timeline;

use std::collections::BTreeMap;
use std::io;

use self::concerns::Concerns;
pub use self::page::STYLE;
use self::table::Table;
use self::text::{LONGEST_TEXT, plain};
use self::timeline::Timeline;
use sandbox_common::text::count;
use serde::Serialize;

use crate::{Call, Changes, Decision, LogFile, Sequences, Status};

/// Takes logs, each followed by its calls.
pub struct Report {
    runs: Vec<Run>,
    sequences: Sequences,
    concerns: Concerns,
    totals: Totals,
    changes: Listed,
    withheld: Listed,
    refusals: BTreeMap<String, Refusals>,
    timeline: Timeline,
    table: Table,
}

/// Every text in these has been through [`plain`].
#[derive(Serialize)]
struct Run {
    id: String,
    agent: String,
    command: String,
    task: Option<String>,
    job: Option<String>,
    /// Who ran it, and where.
    origin: String,
    /// How many files of the workspace it changed, and the first few.
    files: Option<String>,
    status: Status,
    verdict: String,
    root: Option<String>,
}

#[derive(Default, Serialize)]
struct Totals {
    calls: u64,
    admitted: u64,
    refused: u64,
}

/// The first few of some writes.
#[derive(Default, Serialize)]
struct Listed {
    count: u64,
    first: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    time: String,
    agent: String,
    /// `RUN:SEQ`.
    receipt: String,
    program: String,
    operation: String,
    repository: String,
    result: String,
    link: Option<String>,
    approval: String,
}

#[derive(Default, Serialize)]
struct Refusals {
    count: u64,
    example: String,
}

impl Report {
    /// The page's summary, without its timeline and its table.
    pub fn summary(&self) -> serde_json::Value {
        let Self { runs, concerns, totals, changes, withheld, refusals, .. } = self;
        serde_json::json!({ "concerns": concerns.all(), "runs": runs, "totals": totals, "changes": changes, "withheld": withheld, "refusals": refusals })
    }

    /// An empty report. The rows of its table wait in a temporary file.
    pub fn new() -> io::Result<Self> {
        let (runs, sequences, concerns, totals, changes, withheld, refusals, timeline) = Default::default();
        Ok(Self {
            runs,
            sequences,
            concerns,
            totals,
            changes,
            withheld,
            refusals,
            timeline,
            table: Table::new()?,
        })
    }

    /// Starts the next run.
    pub fn add_log(&mut self, log: &LogFile) {
        let found = log.verification();
        let (header, (agent, command)) = (found.header.as_ref(), found.subject());
        let job = header.and_then(|header| header.ci.as_ref()).map(|ci| {
            plain(&format!(
                "{}, workflow {}, run {}",
                ci.repository,
                ci.workflow.as_deref().unwrap_or("?"),
                ci.run_id
            ))
        });
        self.runs.push(Run {
            id: if header.is_some() { plain(found.run()) } else { plain(&log.path().to_string_lossy()) },
            agent: plain(agent),
            command: plain(&command),
            task: header.and_then(|header| header.opening.task.as_deref()).map(plain),
            job,
            origin: plain(&found.origin()),
            files: found.workspace.as_ref().filter(|it| !it.files.is_empty()).map(list_files),
            status: found.status,
            verdict: found.to_string(),
            root: found.signed.as_ref().filter(|_| found.fault.is_none()).map(|signed| signed.root.clone()),
        });
        self.sequences.add(found);
        self.concerns.add_log(found);
        for (reason, count) in &found.counted {
            self.totals.calls = self.totals.calls.saturating_add(*count);
            self.count_refusals(reason, *count);
        }
    }

    /// Takes in what is known of the runs that are not here. It comes before the first log.
    pub fn account_for(&mut self, absent: Sequences) {
        self.sequences = absent;
    }

    /// Adds a call of the latest run.
    pub fn add_call(&mut self, call: &Call) -> io::Result<()> {
        let run = &self.runs.last().map(|run| run.id.clone()).unwrap_or_default();
        self.concerns.add_call(run, call);
        self.totals.calls = self.totals.calls.saturating_add(1);
        self.totals.admitted += u64::from(call.decision != Decision::Refuse);
        match (call.decision, &call.outcome) {
            (Decision::Refuse, _) => {
                let refusals = self.count_refusals(call.grounds(), 1);
                if refusals.example.is_empty() {
                    refusals.example = plain(&call.request());
                }
            }
            (Decision::Allow, Some(outcome)) if outcome.applied() != crate::Applied::No => {
                self.changes.add(run, call)
            }
            (Decision::Allow, _) => {}
            (Decision::DryRun | Decision::Deferred, _) => self.withheld.add(run, call),
        }
        self.timeline.add(call);
        self.table.add(self.runs.len().saturating_sub(1), call)
    }

    fn count_refusals(&mut self, reason: &str, count: u64) -> &mut Refusals {
        self.totals.refused = self.totals.refused.saturating_add(count);
        // The sandbox has some twenty reasons, but anyone can write a log.
        let reason = if self.refusals.len() < 100 { plain(reason) } else { "other".into() };
        let refusals = self.refusals.entry(reason).or_default();
        refusals.count = refusals.count.saturating_add(count);
        refusals
    }
}

impl Listed {
    fn add(&mut self, run: &str, call: &Call) {
        self.count += 1;
        if self.first.len() == LISTED_WRITES {
            return;
        }
        let result = call
            .outcome
            .as_ref()
            .map_or_else(|| format!("{}: {}", call.decision, call.request()), ToString::to_string);
        // An address becomes a link only if a trusted key vouches that GitHub gave it.
        let link = call.outcome.as_ref().and_then(|outcome| outcome.url.clone()).filter(|url| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/:#.-_%".contains(&byte);
            call.signed && url.starts_with("https://") && url.bytes().all(is_plain)
        });
        self.first.push(Change {
            time: call.time.strftime("%F %T").to_string(),
            agent: plain(&call.agent),
            receipt: format!("{run}:{}", call.seq),
            program: plain(call.program.as_deref().unwrap_or_default()),
            operation: plain(&call.operation.clone().unwrap_or_else(|| call.request())),
            repository: plain(call.repository.as_deref().unwrap_or_default()),
            result: plain(&format!("{result}{}", if call.signed { "" } else { " (unsigned)" })),
            link,
            approval: plain(call.approval.as_deref().unwrap_or_default()),
        });
    }
}

fn list_files(Changes { files, unlisted }: &Changes) -> String {
    let first: Vec<_> = files.iter().take(LONGEST_TEXT).map(|file| file.path.as_str()).collect();
    plain(&format!("{}: {}", count((files.len() as u64).saturating_add(*unlisted), "file"), first.join(", ")))
}

const LISTED_WRITES: usize = 500;
