//! Tells the keys that a person pressed from the replies that a terminal sends.

use std::collections::VecDeque;

use vte::{Params, Parser, Perform};

/// A key that a person pressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Character(char),
    Enter,
    Backspace,
    Up,
    Down,
    PageUp,
    PageDown,
    /// Ctrl-C or Ctrl-D.
    Interrupt,
}

/// Keys not yet asked for. Every escape sequence but those of four keys is dropped whole.
#[derive(Default)]
pub struct Keyboard {
    parser: Parser,
    pressed: Pressed,
}

#[derive(Default)]
struct Pressed(VecDeque<Key>);

impl Keyboard {
    pub fn feed(&mut self, input: &[u8]) {
        self.parser.advance(&mut self.pressed, input);
    }

    pub fn next_key(&mut self) -> Option<Key> {
        self.pressed.0.pop_front()
    }
}

impl Perform for Pressed {
    fn print(&mut self, character: char) {
        self.0.push_back(if character == '\x7f' { Key::Backspace } else { Key::Character(character) });
    }

    fn execute(&mut self, control: u8) {
        self.0.extend(match control {
            b'\r' | b'\n' => Some(Key::Enter),
            0x08 | 0x7f => Some(Key::Backspace),
            0x03 | 0x04 => Some(Key::Interrupt),
            _ => None,
        });
    }

    fn csi_dispatch(&mut self, parameters: &Params, prefix: &[u8], _ignored: bool, action: char) {
        self.0.extend(match (prefix, parameters.iter().next(), action) {
            (b"", _, 'A') => Some(Key::Up),
            (b"", _, 'B') => Some(Key::Down),
            (b"", Some([5]), '~') => Some(Key::PageUp),
            (b"", Some([6]), '~') => Some(Key::PageDown),
            _ => None,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminals_replies_are_not_keys() {
        let mut keyboard = Keyboard::default();
        keyboard.feed(b"\x1b]ly\x1b\\\x1b[?2026;2$y\x1bP1$ry\x1b\\\x1b_Gi=1;y\x1b\\\x1b[12;40R");
        assert_eq!(keyboard.next_key(), None);
        keyboard.feed("é\x1b[A\x7f\r".as_bytes());
        let keys: Vec<_> = std::iter::from_fn(|| keyboard.next_key()).collect();
        assert_eq!(keys, [Key::Character('é'), Key::Up, Key::Backspace, Key::Enter]);
    }
}
