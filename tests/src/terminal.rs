//! A real terminal, in tmux, for tests of prompts, job control and full-screen programs.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::process::poll;
use crate::{TOKEN, World};

/// A terminal of 120 by 40 cells, with the user's interactive shell in the workspace.
pub struct Terminal<'w> {
    world: &'w World,
    socket: PathBuf,
}

impl World {
    /// Opens a terminal. Its shell has `sandbox` on its path and the real token in its environment.
    #[track_caller]
    pub fn terminal(&self) -> Terminal<'_> {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let socket = self.path(format!("terminals/{}", OPENED.fetch_add(1, Ordering::Relaxed)));
        self.create_folder(&self.path("terminals"));
        let terminal = Terminal { world: self, socket };
        let shell = "PS1='shell> ' exec bash --noprofile --norc";
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "120", "-y", "40", shell]);
        terminal.wait_for("shell>");
        terminal
    }
}

impl Terminal<'_> {
    /// Types a line and presses Enter.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", &format!("{line}\r")]);
    }

    /// Presses a key, by its name in tmux: `y`, `Enter`, `C-c`.
    #[track_caller]
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Presses these keys each second, until the screen is as wanted. A program may not be listening yet, and
    /// a prompt listens only once the keyboard has been still.
    #[track_caller]
    pub fn press_until(&self, keys: &[&str], is_done: impl Fn(&str) -> bool) {
        let mut pressed = Instant::now();
        let done = poll(|| {
            let is_done = is_done(&self.screen());
            if !is_done && pressed.elapsed() > Duration::from_secs(1) {
                keys.iter().for_each(|key| self.press(key));
                pressed = Instant::now();
            }
            is_done.then_some(())
        });
        assert!(done.is_some(), "{keys:?} had no effect on:\n{}", self.screen());
    }

    /// Resizes the window.
    #[track_caller]
    pub fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// The text on the screen, with wrapped lines joined.
    #[track_caller]
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    /// Waits until the screen shows this text, and returns the screen.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let screen = poll(|| Some(self.screen()).filter(|screen| screen.contains(text)));
        screen.unwrap_or_else(|| panic!("{text:?} never appeared on:\n{}", self.screen()))
    }

    /// Runs any tmux command on this terminal, and returns what it prints.
    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        let tmux = self.world.program(self.world.setup.user, "tmux").env("GITHUB_TOKEN", TOKEN);
        tmux.arg("-S").arg(&self.socket).args(arguments).output().succeeds().stdout
    }
}
