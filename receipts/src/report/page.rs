//! Fills the templates in `templates/`.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::mem;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox_common::text::{count, grouped};
use sha2::{Digest, Sha256};

use super::{Refusals, Report};
use crate::Status;

impl Report {
    /// Writes one page, which loads nothing and runs no script but its own.
    pub fn write_html(mut self, out: &mut impl Write) -> io::Result<()> {
        Html { page: Page::of(&mut self) }.write_into(out)?;
        out.write_all(br#"<script type="application/json" id="rows">["#)?;
        self.table.write(out)?;
        writeln!(out, "]</script>\n<script>{SCRIPT}</script>\n</body>\n</html>")
    }

    /// Writes a summary in GitHub's Markdown, short enough for a job's page.
    pub fn write_markdown(mut self, out: &mut impl Write) -> io::Result<()> {
        Markdown { page: Page::of(&mut self) }.write_into(out)
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Html<'a> {
    page: Page<'a>,
}

#[derive(Template)]
#[template(path = "report.md", escape = "none")]
struct Markdown<'a> {
    page: Page<'a>,
}

struct Page<'a> {
    report: &'a Report,
    status: Status,
    irregularities: Vec<String>,
    /// The commonest first.
    refusals: Vec<(&'a String, &'a Refusals)>,
}

impl<'a> Page<'a> {
    fn of(report: &'a mut Report) -> Self {
        let irregularities = mem::take(&mut report.sequences).irregularities();
        let statuses =
            report.runs.iter().map(|run| run.status).chain(irregularities.iter().map(|it| it.status()));
        let mut refusals: Vec<_> = report.refusals.iter().collect();
        refusals.sort_by_key(|(_, refusals)| Reverse(refusals.count));
        Self {
            status: statuses.max().unwrap_or_default(),
            irregularities: irregularities.iter().map(ToString::to_string).collect(),
            refusals,
            report,
        }
    }

    fn headline(&self) -> (&'static str, &'static str) {
        match self.status {
            Status::Complete => ("Verified", "Every log is complete, and signed by a trusted key."),
            Status::Unfinished => ("Intact, but unfinished", "What is here verifies, but it may not be all."),
            Status::Untrusted => (
                "Not verified",
                "A log is signed by a key that is not trusted. Anyone could have written it.",
            ),
            Status::Altered => (
                "Not verified: altered",
                "A log is not what its signer wrote. Its calls are shown up to the fault.",
            ),
        }
    }

    /// If not, that is the first thing to say.
    fn is_verified(&self) -> bool {
        self.status == Status::Complete
    }

    fn runs(&self) -> String {
        count(self.report.runs.len() as u64, "run")
    }

    fn number(&self, number: &u64) -> String {
        grouped(*number)
    }

    fn content_policy(&self) -> String {
        let [script, style] = [SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
        format!(
            "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; base-uri 'none'"
        )
    }

    /// Outside text in a cell of a Markdown table. In a code span, GitHub makes no link, image or mention.
    fn code(&self, text: &str) -> String {
        if text.trim().is_empty() {
            return String::new();
        }
        let fence = "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0) + 1);
        // Parsers disagree on a bar after a backslash, so none is left to them.
        format!("{fence} {} {fence}", text.replace('|', r"\u{7c}"))
    }
}

const SCRIPT: &str = include_str!("../../templates/report.js");
/// The page's style sheet.
pub const STYLE: &str = include_str!("../../templates/report.css");
/// GitHub cuts a job's summary off at 1 MiB.
const MARKDOWN_ROWS: usize = 50;
