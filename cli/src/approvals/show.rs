//! A write as a person sees it.
//!
//! The agent wrote much of it. So all of it is made visible, and is wrapped here and set behind a
//! bar, where no line of it can pass for one of ours.

use sandbox_common::text::visible;
use sandbox_state::approvals::{ApprovalRequest, Choice, Proposal};
use unicode_width::UnicodeWidthChar;

/// A heading, then the [`effect`].
pub fn request(request: &ApprovalRequest, is_held: bool, width: usize) -> Vec<String> {
    let mut lines = wrap(&heading(request), width);
    lines.extend(effect(&request.question, width));
    if !is_held {
        lines.extend(wrap(CLIENT_LEFT, width));
    }
    lines
}

pub fn heading(ApprovalRequest { id, asked, question, .. }: &ApprovalRequest) -> String {
    let asked = asked.strftime("%F %R UTC");
    format!("Request {id}: {} asks for {} ({asked})", question.agent, question.operation)
}

/// What the write would do, in lines no wider than `width`.
pub fn effect(question: &Proposal, width: usize) -> Vec<String> {
    let mut parts = question.reasons.clone();
    parts.extend([question.title.clone(), format!("{} {}", question.method, question.url)]);
    parts.extend(question.has_read.iter().cloned());
    parts.extend(question.verdict.iter().map(|verdict| format!("Automatic approval: {verdict}")));
    if question.once {
        parts.push(format!("The mode is once: approving also covers {}.", scope(question)));
    }
    if !question.details.is_empty() {
        parts.push(String::new());
    }
    let mut lines = Vec::new();
    for part in parts.iter().chain(&question.details) {
        for (index, piece) in wrap(part, width.saturating_sub(2)).into_iter().enumerate() {
            let bar = if index == 0 { '│' } else { '┆' };
            lines.push(format!("{bar} {piece}").trim_end().to_owned());
        }
    }
    lines
}

/// What "for the rest of the run" covers.
pub fn scope(question: &Proposal) -> String {
    format!("{} for the rest of the run", question.covers.join(", "))
}

/// What the keys `y` and `a` approve, and the choice that `a` stands for.
pub fn approvals(question: &Proposal) -> (&'static str, String, Choice) {
    match question.host() {
        Some(host) => {
            (" for this run", format!("for good, adding {host} to read_hosts"), Choice::ApproveAlways)
        }
        None => ("", scope(question), Choice::ApproveForRun),
    }
}

/// What "with its pull request" covers, if this pushes one branch.
pub fn pull(question: &Proposal) -> Option<String> {
    question.pushed_branch().map(|branch| format!("it and, unseen, one pull request from {branch}"))
}

pub fn verb(decision: &Choice) -> &'static str {
    match decision {
        Choice::Approve => "approved",
        Choice::ApproveForRun => "approved for the rest of the run",
        Choice::ApproveWithPull => "approved with its pull request",
        Choice::ApproveAlways => "approved for good",
        Choice::Deny { .. } => "denied",
    }
}

/// The width of stdout. A file or a pipe has no limit.
pub fn width() -> usize {
    terminal_size::terminal_size_of(std::io::stdout()).map_or(usize::MAX, |(width, _)| width.0.into())
}

/// Makes `text` visible, and breaks it into lines. Tabs, which code is full of, become spaces.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for character in visible(&text.replace('\t', "    ")).chars() {
        // Terminals disagree on some widths. Guessing high breaks a line early, but never late.
        let cells = character.width_cjk().unwrap_or(1).max(1);
        if used + cells > width && used > 0 {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        line.push(character);
        used += cells;
    }
    lines.push(line);
    lines
}

pub const CLIENT_LEFT: &str =
    "Its client has left. An approval takes effect when the agent sends this again.";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_of_the_agent_reaches_the_left_edge_or_the_terminal() {
        let disguise = format!("{}\x1b[2J\r\nRequest 1: 日本語\u{202e}", " ".repeat(30));
        let question = Proposal { title: disguise.clone(), details: vec![disguise], ..Proposal::default() };
        let lines = effect(&question, 20);
        for line in &lines {
            assert!(line.starts_with(['│', '┆']) && visible(line) == *line, "{line}");
            assert!(line.chars().filter_map(UnicodeWidthChar::width).sum::<usize>() <= 20, "{line}");
        }
        assert!(lines.concat().replace("┆ ", "").contains(r"\u{1b}[2J\r\n"));
    }
}
