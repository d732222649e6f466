//! The body of a push: its commands, its options and its pack.

use std::collections::HashSet;
use std::io::{self, Read};

use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Action, Body, Effect, Finding, Place, Reason, RefMove, RefName, Refusal, Tip};
use sandbox_policies::{Operation, Repository};
use sandbox_receipts::{Outcome, RefUpdate};

use crate::base::cursor::Cursor;
use crate::base::framing::Framing;
use crate::base::packet;
use crate::base::report::Report;
use crate::history::Pushed;
use crate::pack::object::Id;
use crate::pack::{self, Unpacker};

/// What a push asks for one ref.
#[derive(Clone, Debug)]
pub(crate) struct Command {
    /// The ref.
    pub(crate) name: RefName,
    /// Where it must be now, or `None` if it is created.
    pub(crate) old: Option<String>,
    /// Where it goes, or `None` if it is deleted.
    pub(crate) new: Option<String>,
}

/// A push that has been read.
pub(crate) struct Push {
    pub(crate) commands: Vec<Command>,
    pub(crate) pushed: Pushed,
    pub(super) report: Report,
}

impl Push {
    /// Reads as far as the pack, and gives where that starts. `None` is git's empty probe.
    /// `framing` is set as soon as the refs are known.
    pub(super) fn read(body: &Body, framing: &mut Framing) -> Result<Option<(Self, u64)>, Refusal> {
        let mut input = Cursor::new(body, 0).take(LONGEST_HEAD);
        let lines = read_section(&mut input)?;
        let mut lines: Vec<_> = lines.iter().filter(|line| !is_shallow(line)).map(String::as_str).collect();
        let Some(first) = lines.first_mut() else {
            let is_whole = input.get_ref().position == body.length();
            return if is_whole { Ok(None) } else { Err(Refusal::malformed("The push names no ref.")) };
        };
        let capabilities;
        (*first, capabilities) = first.split_once('\0').unwrap_or((first, ""));
        let has = |name| capabilities.split(' ').any(|capability| capability == name);

        let names = lines.iter().filter_map(|line| line.splitn(3, ' ').nth(2));
        let report =
            Report::new(names, has("report-status") || has("report-status-v2"), has("side-band-64k"));
        *framing = Framing::Push(report.clone());
        if lines.len() > MOST_REFS {
            return Err(Refusal::new(Reason::TooLarge, format!("Push at most {MOST_REFS} refs at a time.")));
        }
        let commands = lines.iter().map(|line| Command::parse(line)).collect::<Result<Vec<_>, _>>()?;
        if commands.iter().map(|command| &command.name).collect::<HashSet<_>>().len() < commands.len() {
            return Err(Refusal::malformed("The push names a ref twice."));
        }
        if has("push-options") {
            read_section(&mut input)?;
        }
        let push = Self { commands, pushed: Pushed::default(), report };
        Ok(Some((push, input.get_ref().position)))
    }

    /// Reads the pack at `start`, and gives the secrets that no history can excuse.
    pub(super) fn unpack(
        &mut self,
        scanner: &Scanner,
        unpacker: &Unpacker,
        body: &Body,
        start: u64,
    ) -> Result<Vec<Finding>, Refusal> {
        let head = Cursor::new(body, 0).take(start);
        let mut findings = scanner.scan_reader(head, "a ref's name or a push option").map_err(unreadable)?;
        if start < body.length() {
            let pack = pack::unpack(body, start, scanner, unpacker)?;
            let tips = self.commands.iter().filter_map(|command| Id::parse(command.new.as_ref()?));
            self.pushed.tainted = pack::trace(&pack, tips, scanner, &mut findings)?;
            self.pushed.pack = Some(pack);
        }
        Ok(findings)
    }

    /// Each ref that is created or moved.
    pub(crate) fn moves(&self, repository: &Repository) -> Vec<RefMove> {
        let of = |command: &Command| {
            let (name, from, to) = (command.name.clone(), command.tip(), command.new.clone()?);
            Some(RefMove { repository: repository.clone(), name, from, to })
        };
        self.commands.iter().filter_map(of).collect()
    }

    /// Which refs moved, by GitHub's report.
    pub(crate) fn outcome(&self, body: &[u8]) -> Outcome {
        let mut outcome = Outcome::default();
        for line in self.report.lines(body) {
            match line.split_once(' ') {
                Some(("ok", name)) => {
                    let command = self.commands.iter().find(|command| command.name.as_str() == name);
                    let update = |it: &Command| RefUpdate {
                        name: name.into(),
                        old: it.old.clone(),
                        new: it.new.clone(),
                    };
                    outcome.refs.extend(command.map(update));
                }
                Some(("ng" | "unpack", why)) if why != "ok" => {
                    outcome.error.get_or_insert_with(|| why.into());
                }
                _ => {}
            }
        }
        outcome
    }
}

impl Command {
    fn parse(line: &str) -> Result<Self, Refusal> {
        let mut words = line.splitn(3, ' ');
        let (Some(old), Some(new), Some(name)) =
            (words.next().and_then(Id::parse), words.next().and_then(Id::parse), words.next())
        else {
            let message =
                "A push's commands are `OLD NEW REF`. Signed pushes and SHA-256 ids are not supported.";
            return Err(Refusal::malformed(message));
        };
        let unless_zero = |id: Id| (id.0 != [0; 20]).then(|| id.to_string());
        Ok(Self { name: RefName::parse(name)?, old: unless_zero(old), new: unless_zero(new) })
    }

    fn tip(&self) -> Tip {
        self.old.clone().map_or(Tip::Absent, Tip::At)
    }

    /// The judge adds `git/force-push` where commits would be lost.
    pub(super) fn action(&self, place: Place) -> Action {
        let operation = match (self.name.as_branch(), &self.new) {
            (None, _) => PUSH_TAG,
            (Some(_), None) => DELETE_BRANCH,
            (Some(_), Some(_)) => PUSH,
        };
        let (name, from) = (self.name.clone(), self.tip());
        Action::new(operation, place).with(match self.new.clone() {
            Some(to) => Effect::Point { name, from, to },
            None => Effect::Delete(name),
        })
    }
}

/// The lines up to a flush.
fn read_section(input: &mut io::Take<Cursor>) -> Result<Vec<String>, Refusal> {
    let mut lines = Vec::new();
    loop {
        match packet::read(input) {
            Ok(None) => return Ok(lines),
            Ok(Some(mut line)) => {
                line.pop_if(|last| *last == b'\n');
                lines.push(
                    String::from_utf8(line).map_err(|_| Refusal::malformed("A ref's name must be UTF-8."))?,
                );
            }
            Err(_) if input.limit() == 0 => {
                let message =
                    format!("The push's commands take over {} MiB. Push fewer refs.", LONGEST_HEAD >> 20);
                return Err(Refusal::new(Reason::TooLarge, message));
            }
            Err(error) => return Err(unreadable(error)),
        }
    }
}

fn is_shallow(line: &str) -> bool {
    line.strip_prefix("shallow ").and_then(Id::parse).is_some()
}

fn unreadable(error: io::Error) -> Refusal {
    Refusal::malformed(format!("The push's commands cannot be read: {error}."))
}

pub(super) const FETCH: Operation = Operation::named("git/fetch");
pub(super) const PUSH: Operation = Operation::named("git/push");
pub(super) const PUSH_TAG: Operation = Operation::named("git/push-tag");
pub(super) const FORCE_PUSH: Operation = Operation::named("git/force-push");
pub(super) const DELETE_BRANCH: Operation = Operation::named("git/delete-branch");

pub(crate) const LONGEST_HEAD: u64 = 1 << 20;
const MOST_REFS: usize = 1000;
