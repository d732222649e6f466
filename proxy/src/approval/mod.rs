//! Who decides on the writes that the policy does not let through by itself.

mod case;
mod desk;
mod flights;
mod hearing;
mod model;
mod notify;

use std::sync::Arc;

use sandbox_state::approvals::Request;
use serde_json::{Value, json};

pub(crate) use self::case::Case;
pub use self::desk::Desk;
use self::flights::Flights;
pub(crate) use self::hearing::{Awaited, Ruling};
use crate::shadow::Shadow;

/// Who may clear a write, and whether it is then sent. By default there is nobody.
#[derive(Default)]
pub struct Oversight {
    approver: Approver,
    shadow: Option<Shadow>,
    flights: Flights,
}

#[derive(Default)]
enum Approver {
    #[default]
    Nobody,
    Desk(Arc<Desk>),
    /// This person has seen every write beforehand.
    Reviewer(String),
}

impl Oversight {
    /// Writes ask at `desk`. With a `shadow`, they go there instead, and nobody is asked.
    pub fn new(desk: Desk, shadow: Option<Shadow>) -> Self {
        Self { approver: Approver::Desk(Arc::new(desk)), shadow, ..Self::default() }
    }

    /// For writes that `person` has seen and approved already.
    pub fn approved_by(person: String) -> Self {
        Self { approver: Approver::Reviewer(person), ..Self::default() }
    }

    /// Where writes ask.
    pub fn desk(&self) -> Option<&Arc<Desk>> {
        if let Approver::Desk(desk) = &self.approver { Some(desk) } else { None }
    }

    /// Where writes go in place of GitHub.
    pub fn shadow(&self) -> Option<&Shadow> {
        self.shadow.as_ref()
    }
}

/// A request as other programs get it.
pub fn listed(request: &Request) -> Value {
    let question = &request.question;
    json!({
        "id": request.id,
        "agent": question.agent,
        "operation": question.operation,
        "repository": question.repository,
        "input": question.input,
        "title": question.title,
        "details": question.details,
        "method": question.method,
        "url": question.url,
        "verdict": question.verdict,
        "asked": request.asked,
        "expires": request.expires(),
    })
}
