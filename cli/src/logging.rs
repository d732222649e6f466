//! Shows the operator what the libraries log.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use parking_lot::Mutex;
use sandbox_common::text::{grouped, visible};
use serde_json::json;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::output::say;

/// How events are shown.
#[derive(Clone, Copy)]
pub enum Style {
    /// Warnings, as remarks on stderr.
    Remarks,
    /// The same, but not before [`flush`] if stderr is a terminal, whose screen is the agent's.
    BesideAgent,
    /// Every event, with its time and level.
    Service(Format),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// A line of time, level and message
    Text,
    /// An object with `time`, `level` and `message`
    Json,
}

pub fn start(style: Style) {
    let style = match style {
        Style::BesideAgent if !io::stderr().is_terminal() => Style::Remarks,
        style => style,
    };
    // It fails only if there is one already.
    let _ = tracing::subscriber::set_global_default(style);
}

/// Shows the warnings that were held back.
pub fn flush() {
    for (message, times) in HELD.lock().drain(..) {
        let times = if times > 1 { format!(" ({} times)", grouped(times)) } else { String::new() };
        say(format_args!("warning: {}{times}", visible(&message)));
    }
}

impl Subscriber for Style {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("sandbox")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(if matches!(self, Self::Service(_)) { LevelFilter::INFO } else { LevelFilter::WARN })
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message += &format!("{value:?}"));
        match self {
            Self::Remarks => say(format_args!("warning: {}", visible(&message))),
            Self::BesideAgent => hold(message),
            Self::Service(format) => {
                drop(io::stderr().write_all(format.line(event.metadata().level(), &message).as_bytes()))
            }
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

impl Format {
    fn line(self, level: &Level, message: &str) -> String {
        let time = format!("{:.3}", jiff::Timestamp::now());
        match self {
            Self::Text => format!("{time} {level} {}\n", visible(message)),
            Self::Json => {
                format!("{}\n", json!({ "time": time, "level": level.as_str(), "message": message }))
            }
        }
    }
}

fn hold(message: String) {
    let mut held = HELD.lock();
    let is_new = |message: &String| held.iter().all(|(known, _)| known != message);
    let message = if is_new(&message) && held.len() >= MOST_HELD {
        "further warnings, not listed".into()
    } else {
        message
    };
    match held.iter_mut().find(|(known, _)| *known == message) {
        Some((_, times)) => *times += 1,
        None => held.push((message, 1)),
    }
}

static HELD: Mutex<Vec<(String, u64)>> = Mutex::new(Vec::new());
const MOST_HELD: usize = 20;
