//! Why a document is refused.

use std::fmt::Display;

use sandbox_policies::call::{Reason, Refusal};

pub(super) fn unlisted(what: impl Display) -> Refusal {
    let message =
        format!("{what} is not supported in scoped GraphQL. Leave it out, or use the REST API (`gh api`).");
    Refusal::new(Reason::Graphql, message)
}

pub(super) fn too_large(what: std::fmt::Arguments<'_>) -> Refusal {
    Refusal::new(Reason::TooLarge, format!("The GraphQL document {what}. Send it in smaller parts."))
}
