//! Makes a deferred push follow on from the ones before it.
//!
//! GitHub has not seen those, so git says that the ref is still where it was. By the time the push
//! is applied, the ref has moved.

use std::collections::HashMap;
use std::io::{self, Read};

use sandbox_policies::call::{Body, Call, Effect, Place, RefName};

use super::ids::is_placeholder;
use crate::base::cursor::Cursor;
use crate::git;
use crate::stage::Prepared;

/// Where the deferred writes so far leave each ref.
#[derive(Default)]
pub struct DeferredTips(HashMap<(Place, RefName), String>);

impl DeferredTips {
    /// `body`, in which each ref command of a push starts from the ref's latest deferred tip.
    pub fn body<'b>(&self, prepared: &Prepared, body: &'b Body) -> io::Result<impl Read + use<'b>> {
        let (mut head, mut rest) = (Vec::new(), Cursor::new(body, 0));
        (&mut rest).take(git::LONGEST_HEAD).read_to_end(&mut head)?;
        let commands = prepared.push().into_iter().flat_map(|push| &push.commands);
        for (command, action) in commands.zip(&prepared.call.actions) {
            let Some(tip) = self.0.get(&(action.place.clone(), command.name.clone())) else { continue };
            let [old, new] = [&command.old, &command.new].map(|id| id.as_deref().unwrap_or(ABSENT));
            let line = format!("{old} {new} {}", command.name);
            // After a whole name come the capabilities, a line feed or the next packet's length.
            let is_whole = |at: &usize| head.get(at + line.len()).is_none_or(|next| b"\0\n0".contains(next));
            if let Some(at) = memchr::memmem::find_iter(&head, &line).find(is_whole) {
                head[at..at + ABSENT.len()].copy_from_slice(tip.as_bytes());
            }
        }
        Ok(io::Cursor::new(head).chain(rest))
    }

    /// Takes in a write that has been kept.
    pub fn note(&mut self, call: &Call) {
        for action in &call.actions {
            for effect in &action.effects {
                let (name, tip) = match effect {
                    Effect::Point { name, to, .. } if to.len() == ABSENT.len() && !is_placeholder(to) => {
                        (name, to.as_str())
                    }
                    Effect::Delete(name) => (name, ABSENT),
                    _ => continue,
                };
                self.0.insert((action.place.clone(), name.clone()), tip.to_owned());
            }
        }
    }
}

const ABSENT: &str = "0000000000000000000000000000000000000000";
