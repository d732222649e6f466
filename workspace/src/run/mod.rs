//! The workspace through one run: its start, the time while the agent works, its end, and the end after a crash.

mod checkouts;
mod end;
mod guard;
mod journal;
mod live;
mod outcome;
mod recovery;
mod released;
mod resume;
mod start;
mod state;
mod sweep;
mod trust;

pub use self::guard::Guard;
pub use self::outcome::Outcome;
pub(crate) use self::recovery::recover;
pub use self::start::Options;
