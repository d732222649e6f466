//! Follows the modes that the command's output switches, so that a prompt can undo and then restore them.

use std::collections::BTreeMap;
use std::fmt::Write;

use vte::{Params, Parser, Perform};

/// The state of the user's terminal, as far as the command changed it.
#[derive(Default)]
pub struct Modes {
    parser: Parser,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    /// Those of [`SWITCHES`] that were set or reset.
    switches: BTreeMap<u16, bool>,
    on_alternate_screen: bool,
    scrolling_region: Option<(u16, u16)>,
    /// The level of xterm's reporting of modified keys.
    modified_keys: u16,
    has_queried: bool,
}

impl Modes {
    pub fn follow(&mut self, output: &[u8]) {
        self.parser.advance(&mut self.seen, output);
    }

    /// Whether the command draws on the alternate screen, which no terminal keeps a copy of.
    pub fn is_full_screen(&self) -> bool {
        self.seen.on_alternate_screen
    }

    /// Whether the command ever asked the terminal for a reply.
    pub fn has_queried(&self) -> bool {
        self.seen.has_queried
    }

    /// What gives a blank screen on which text shows as written, and a plain keyboard.
    pub fn suspend(&self) -> String {
        let mut codes = format!(
            "{END_ANY_SEQUENCE}{}",
            if self.is_full_screen() { SAVE_CURSOR } else { ENTER_ALTERNATE }
        );
        for &(switch, usual) in SWITCHES {
            set(&mut codes, switch, usual);
        }
        codes + PLAIN_KEYS + PLAIN_TEXT + CLEAR
    }

    /// What undoes [`Self::suspend`].
    pub fn restore(&self) -> String {
        let mut codes = format!("{CLEAR}{FORMER_KEYS}\x1b[>4;{}m", self.seen.modified_keys);
        for (&switch, &is_on) in &self.seen.switches {
            set(&mut codes, switch, is_on);
        }
        if let Some((top, bottom)) = self.seen.scrolling_region {
            let _ = write!(codes, "\x1b[{top};{bottom}r");
        }
        codes + if self.is_full_screen() { RESTORE_CURSOR } else { LEAVE_ALTERNATE }
    }
}

impl Perform for Seen {
    fn csi_dispatch(&mut self, parameters: &Params, prefix: &[u8], _ignored: bool, action: char) {
        let mut numbers = parameters.iter().filter_map(|parameter| parameter.first().copied());
        match (prefix, action) {
            (b"?", 'h' | 'l') => {
                for number in numbers {
                    if [47, 1047, 1049].contains(&number) {
                        self.on_alternate_screen = action == 'h';
                    } else if SWITCHES.iter().any(|&(switch, _)| switch == number) {
                        self.switches.insert(number, action == 'h');
                    }
                }
            }
            (b"", 'r') => self.scrolling_region = numbers.next().zip(numbers.next()),
            (b">", 'm') if numbers.next() == Some(4) => self.modified_keys = numbers.next().unwrap_or(0),
            (_, 'c' | 'n' | 't' | 'x') | (b">", 'q') | (b"?", 'u') | ([.., b'$'], 'p') => {
                self.has_queried = true
            }
            _ => {}
        }
    }

    fn osc_dispatch(&mut self, parameters: &[&[u8]], _ended_by_bell: bool) {
        self.has_queried |= parameters.last().is_some_and(|last| *last == b"?");
    }

    fn hook(&mut self, _: &Params, prefix: &[u8], _ignored: bool, action: char) {
        self.has_queried |= action == 'q' && !prefix.is_empty();
    }
}

fn set(codes: &mut String, switch: u16, is_on: bool) {
    let _ = write!(codes, "\x1b[?{switch}{}", if is_on { 'h' } else { 'l' });
}

/// Private modes with their usual state: cursor keys, reverse video, origin, wrapping, the cursor, side margins,
/// the reports of mouse and focus, bracketed paste, and held-back drawing.
const SWITCHES: &[(u16, bool)] = &[
    (1, false),
    (5, false),
    (6, false),
    (7, true),
    (25, true),
    (69, false),
    (9, false),
    (1000, false),
    (1002, false),
    (1003, false),
    (1004, false),
    (1006, false),
    (2004, false),
    (2026, false),
];

/// Cancels a sequence that the command left open, ends a string, and leaves printer and VT52 modes.
const END_ANY_SEQUENCE: &str = "\x18\x1b\\\x1b[4i\x1b<";
const ENTER_ALTERNATE: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE: &str = "\x1b[?1049l";
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Pushes an empty entry on the stack of kitty's keyboard protocol, and switches xterm's off.
const PLAIN_KEYS: &str = "\x1b[>0u\x1b[>4;0m";
const FORMER_KEYS: &str = "\x1b[<u";
/// ASCII glyphs, no inserting, the whole screen, and the palette and colours that the user chose.
const PLAIN_TEXT: &str = "\x1b(B\x0f\x1b[4l\x1b[r\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\";
const CLEAR: &str = "\x1b[0m\x1b[H\x1b[2J";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_program_switched_on_comes_back_after_a_prompt() {
        let mut modes = Modes::default();
        modes.follow(b"\x1b[?1049h\x1b[?25l\x1b[?10");
        modes.follow(b"00;1006h\x1b[2;20r");
        assert!(modes.suspend().contains("\x1b[?1000l") && !modes.suspend().contains(ENTER_ALTERNATE));
        for code in ["\x1b[?25l", "\x1b[?1000h", "\x1b[?1006h", "\x1b[2;20r"] {
            assert!(modes.restore().contains(code), "{code:?}");
        }
        modes.follow(b"\x1b[?1049l");
        assert!(modes.restore().ends_with(LEAVE_ALTERNATE));
    }
}
