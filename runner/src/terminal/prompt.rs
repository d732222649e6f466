//! A screen for a question to the user, in the middle of whatever the command is drawing.

use std::io::{self, ErrorKind, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::PollTimeout;
use rustix::termios::{
    OutputModes, QueueSelector, Termios, Winsize, tcflush, tcgetattr, tcgetwinsize, tcsetwinsize,
};

use super::keys::Keyboard;
use super::user::has_input;
use super::{Key, Terminal};

/// A blank screen of the user's terminal that the agent can neither write to nor read from.
/// A line feed written to it starts a new line.
pub struct Prompt {
    terminal: Terminal,
    before: Termios,
    keyboard: Keyboard,
    /// Until then, input was meant for something else. Each such input puts it off again.
    deaf_until: Instant,
    is_listening: bool,
}

impl Terminal {
    /// Takes the terminal from the agent until the prompt is dropped. Fails while we are a background job.
    pub fn take_over(&self) -> io::Result<Prompt> {
        Prompt::open(self.clone())
    }
}

impl Prompt {
    fn open(terminal: Terminal) -> io::Result<Self> {
        let mut state = terminal.lock();
        if state.master.is_none() || !terminal.is_foreground() {
            return Err(io::Error::other("the sandbox is not in the foreground of its terminal"));
        }
        let before = terminal.make_raw()?;
        state.is_prompting = true;
        let blank = state.modes.suspend();
        drop(state);

        let mut prompt = Self {
            terminal,
            before,
            keyboard: Keyboard::default(),
            deaf_until: Instant::now(),
            is_listening: false,
        };
        let mut settings = tcgetattr(&prompt.terminal.0.device)?;
        settings.output_modes.insert(OutputModes::OPOST | OutputModes::ONLCR);
        prompt.terminal.apply(&settings)?;
        prompt.write_all(blank.as_bytes())?;
        prompt.discard_type_ahead();
        Ok(prompt)
    }

    /// The next key, or `None` after `timeout`. Fails once the command has ended: drop the prompt then.
    pub fn read_key(&mut self, timeout: Duration) -> io::Result<Option<Key>> {
        let started = Instant::now();
        loop {
            if let Some(key) = self.keyboard.next_key() {
                return Ok(Some(key));
            }
            if self.terminal.0.state.lock().master.is_none() {
                return Err(io::Error::other("the command has ended"));
            }
            let Some(left) = timeout.checked_sub(started.elapsed()) else { return Ok(None) };
            let wait = PollTimeout::try_from(left.min(GLANCE)).unwrap_or(PollTimeout::ZERO);
            let was_waiting = has_input(&self.terminal.0.device, PollTimeout::ZERO);
            let has_been_still = Instant::now() >= self.deaf_until;
            if !was_waiting && has_been_still {
                self.is_listening = true;
            }
            if was_waiting || has_input(&self.terminal.0.device, wait) {
                self.take_input()?;
            }
        }
    }

    /// Ignores keys again until the keyboard has been still. Call it on showing another question.
    pub fn discard_type_ahead(&mut self) {
        while self.keyboard.next_key().is_some() {}
        (self.is_listening, self.deaf_until) = (false, Instant::now() + STILLNESS);
    }

    /// Columns and rows.
    pub fn size(&self) -> (u16, u16) {
        let size =
            tcgetwinsize(&self.terminal.0.device).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        size.map_or((80, 24), |size| (size.ws_col, size.ws_row))
    }

    fn take_input(&mut self) -> io::Result<()> {
        let mut input = [0; 4096];
        match (&self.terminal.0.device).read(&mut input)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            // The Escape key alone would otherwise swallow the next one.
            1 if input[0] == ESCAPE && !has_input(&self.terminal.0.device, PollTimeout::from(50u8)) => {}
            length => self.keyboard.feed(&input[..length]),
        }
        if !self.is_listening {
            self.discard_type_ahead();
        }
        Ok(())
    }
}

impl Write for Prompt {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.terminal.0.device).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        let shared = &self.terminal.0;
        let mut state = shared.state.lock();
        let _ = (&shared.device).write_all(state.modes.restore().as_bytes());
        // What was typed at the prompt is not the command's to read.
        let _ = tcflush(&shared.device, QueueSelector::IFlush);
        let _ = self.terminal.apply(&self.before);
        state.is_prompting = false;
        shared.prompt_ended.notify_all();

        let to_redraw = state.master.clone().filter(|_| state.modes.is_full_screen());
        drop(state);
        // A full-screen program redraws only for a size that is really new.
        if let (Some(master), Ok(size)) = (to_redraw, tcgetwinsize(&shared.device)) {
            let _ = tcsetwinsize(&master, Winsize { ws_col: size.ws_col.saturating_sub(1), ..size });
            thread::sleep(GLANCE);
            let _ = tcsetwinsize(&master, size);
        }
    }
}

const ESCAPE: u8 = 0x1b;
/// Longer than the gap between two keys of someone typing, and shorter than it takes to read a question.
const STILLNESS: Duration = Duration::from_millis(400);
const GLANCE: Duration = Duration::from_millis(50);
