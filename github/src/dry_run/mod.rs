//! Answers writes in GitHub's place, so that stock clients carry on.

mod ids;
mod memory;
mod responder;
mod rest;
mod substitute;
mod tips;

pub use ids::Placeholder;
pub use responder::{Forecast, Notice, Responder};
pub use substitute::{Substitutions, UnknownId};
pub use tips::DeferredTips;
