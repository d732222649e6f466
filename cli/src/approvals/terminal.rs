//! Asks at the run's own terminal, which is taken from the agent meanwhile.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use sandbox_approvals::Inbox;
use sandbox_runner::{Key, Prompt, Terminal};
use sandbox_state::approvals::{ApprovalRequest, Choice};
use tokio::sync::watch;
use tokio::time::sleep;

use super::show;
use crate::store;
use sandbox_receipts::person;

/// Has this run's requests asked at its terminal. Call it inside the runtime, before the command starts.
pub fn attach_terminal(inbox: Arc<Inbox>, terminal: Terminal) {
    inbox.attend();
    let mut changes = inbox.changes();
    // Using the terminal blocks, so it gets a thread, though only once there is something to ask.
    tokio::spawn(async move {
        if changes.changed().await.is_ok() {
            changes.mark_changed();
            let attend = move || store::block_on(attend(&inbox, &terminal, changes));
            if let Err(cause) = std::thread::Builder::new().spawn(attend) {
                tracing::warn!("cannot ask at the terminal ({cause}); use `sandbox approvals list`");
            }
        }
    });
}

async fn attend(inbox: &Inbox, terminal: &Terminal, mut changes: watch::Receiver<()>) -> anyhow::Result<()> {
    let mut put_off = HashSet::new();
    loop {
        changes.changed().await?;
        match ask_all(inbox, terminal, &mut put_off).await {
            Ok(Ending::Done) => {}
            Ok(Ending::Interrupted) => sleep(RESPITE).await,
            // The run may be a background job just now, or the store may be down.
            Err(_) => {
                sleep(RETRY).await;
                changes.mark_changed();
            }
        }
    }
}

enum Ending {
    Done,
    /// The person wants the keyboard back, perhaps to stop the agent.
    Interrupted,
}

async fn ask_all(
    inbox: &Inbox,
    terminal: &Terminal,
    put_off: &mut HashSet<String>,
) -> anyhow::Result<Ending> {
    let mut taken: Option<Prompt> = None;
    loop {
        let mut waiting = inbox.open_ids();
        put_off.retain(|id| waiting.contains(id));
        waiting.retain(|id| !put_off.contains(id));
        let Some(id) = waiting.first() else { return Ok(Ending::Done) };
        let Some(request) = inbox.unanswered(id).await? else { continue };
        let prompt = match &mut taken {
            Some(prompt) => prompt,
            None => taken.insert(terminal.take_over()?),
        };
        prompt.discard_type_ahead();
        match ask(inbox, prompt, &request, waiting.len() - 1).await? {
            Some(Input::Answer(decision)) => drop(inbox.answer(&request, decision, &person()).await?),
            Some(Input::Later) => drop(put_off.insert(request.id)),
            Some(Input::Interrupt) => {
                put_off.extend(inbox.open_ids());
                return Ok(Ending::Interrupted);
            }
            None => {}
        }
    }
}

/// Gives no choice if the request is answered elsewhere first.
async fn ask(
    inbox: &Inbox,
    prompt: &mut Prompt,
    request: &ApprovalRequest,
    others: usize,
) -> anyhow::Result<Option<Input>> {
    let mut screen = Screen { request, others, is_held: true, top: 0, reason: None, size: (0, 0) };
    loop {
        let now = (prompt.size(), inbox.is_held(request).await?);
        if (screen.size, screen.is_held) != now {
            (screen.size, screen.is_held) = now;
            screen.draw(prompt)?;
        }
        match prompt.read_key(GLANCE)? {
            Some(key) => match screen.press(key) {
                Some(choice) => return Ok(Some(choice)),
                None => screen.draw(prompt)?,
            },
            None if !inbox.is_open(&request.id).await? => return Ok(None),
            None => {}
        }
    }
}

enum Input {
    Answer(Choice),
    Later,
    Interrupt,
}

struct Screen<'a> {
    request: &'a ApprovalRequest,
    others: usize,
    is_held: bool,
    /// The first line of the effect that is shown.
    top: usize,
    /// What has been typed, once the person has chosen to deny.
    reason: Option<String>,
    size: (u16, u16),
}

impl Screen<'_> {
    fn press(&mut self, key: Key) -> Option<Input> {
        let page = usize::from(self.size.1 / 2).max(1);
        match (key, &mut self.reason) {
            (Key::Up, _) => self.top = self.top.saturating_sub(1),
            (Key::Down, _) => self.top += 1,
            (Key::PageUp, _) => self.top = self.top.saturating_sub(page),
            (Key::PageDown, _) | (Key::Character(' '), None) => self.top += page,
            (Key::Character('y' | 'Y'), None) => return Some(Input::Answer(Choice::Approve)),
            (Key::Character('a' | 'A'), None) => {
                return Some(Input::Answer(show::approvals(&self.request.question).2));
            }
            (Key::Character('p' | 'P'), None) if self.request.question.pushed_branch().is_some() => {
                return Some(Input::Answer(Choice::ApproveWithPull));
            }
            (Key::Character('n' | 'N'), None) => self.reason = Some(String::new()),
            (Key::Character('l' | 'L'), None) => return Some(Input::Later),
            (Key::Interrupt, None) => return Some(Input::Interrupt),
            (Key::Interrupt, Some(_)) => self.reason = None,
            (Key::Character(character), Some(reason)) => reason.push(character),
            (Key::Backspace, Some(reason)) => drop(reason.pop()),
            (Key::Enter, Some(reason)) => {
                let reason = Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty());
                return Some(Input::Answer(Choice::Deny { reason }));
            }
            _ => {}
        }
        None
    }

    fn draw(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (width, height) = (usize::from(self.size.0), usize::from(self.size.1));
        let question = &self.request.question;
        let others =
            if self.others == 0 { String::new() } else { format!(", {} more after it", self.others) };
        let mut heading = show::wrap(&format!("sandbox: {}{others}", show::heading(self.request)), width);
        if !self.is_held {
            heading.extend(show::wrap(show::CLIENT_LEFT, width));
        }
        let (plainly, widely, _) = show::approvals(question);
        let choices = match &self.reason {
            Some(reason) => vec![format!("Reason for the agent (Enter denies, Ctrl-C goes back): {reason}")],
            None => [format!("[y] approve{plainly}   [n] deny   [l] later"), format!("[a] approve {widely}")]
                .into_iter()
                .chain(show::pull(question).map(|pull| format!("[p] approve {pull}")))
                .collect(),
        };
        let choices: Vec<_> = choices.iter().flat_map(|line| show::wrap(line, width)).collect();

        let effect = show::effect(question, width);
        let room = height.saturating_sub(heading.len() + choices.len() + 2).max(1);
        self.top = self.top.min(effect.len().saturating_sub(room));
        let shown = &effect[self.top..effect.len().min(self.top + room)];
        let more = match effect.len() - self.top - shown.len() {
            0 => String::new(),
            below => format!("{below} more lines below: Down, Page Down"),
        };
        let [heading, shown, choices] = [&heading[..], shown, &choices].map(|lines| lines.join("\r\n"));
        write!(
            out,
            "{CLEAR}{BOLD}{heading}{PLAIN}\r\n\r\n{shown}\r\n{INVERSE}{more}{PLAIN}\r\n{BOLD}{choices}{PLAIN}"
        )?;
        out.flush()
    }
}

const CLEAR: &str = "\x1b[H\x1b[2J";
const BOLD: &str = "\x1b[1m";
const INVERSE: &str = "\x1b[7m";
const PLAIN: &str = "\x1b[m";

/// How often the prompt looks for an answer from elsewhere, and for a new size.
const GLANCE: Duration = Duration::from_millis(200);
/// After Ctrl-C, no prompt opens for this long, so that a second one reaches the agent.
const RESPITE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
