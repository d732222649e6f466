//! What the console answers with.

use std::fmt::Display;

use askama::Template;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use sandbox_common::text::visible;
use serde_json::Value;

/// The JSON of a reply, or why there is none.
pub type Reply = Result<Json<Value>, Problem>;

/// Spells out what a reader would not see, in every string. Each is then one line; tabs stay.
pub fn shown(mut value: Value) -> Json<Value> {
    fn spell(value: &mut Value) {
        match value {
            Value::String(text) => *text = text.split('\t').map(visible).collect::<Vec<_>>().join("\t"),
            Value::Array(items) => items.iter_mut().for_each(spell),
            Value::Object(members) => members.values_mut().for_each(spell),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    spell(&mut value);
    Json(value)
}

/// A refusal or a failure, in a sentence for a person.
#[derive(Debug)]
pub enum Problem {
    /// The page then says how to sign in.
    SignedOut {
        message: String,
        has_provider: bool,
    },
    Other(StatusCode, String),
}

impl Problem {
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::Other(StatusCode::FORBIDDEN, message.into())
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Self::Other(StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
    }
}

/// A [`Problem`] at an address that a person opens, where there is no script to show it.
#[derive(Template)]
#[template(path = "problem.html")]
pub struct ProblemPage {
    status: StatusCode,
    message: String,
}

impl From<Problem> for ProblemPage {
    fn from(problem: Problem) -> Self {
        let (status, message) = match problem {
            Problem::SignedOut { message, .. } => (StatusCode::UNAUTHORIZED, message),
            Problem::Other(status, message) => (status, message),
        };
        Self { status, message: visible(&message).into_owned() }
    }
}

impl IntoResponse for ProblemPage {
    fn into_response(self) -> Response {
        (self.status, self.render().map(Html).map_err(Problem::unavailable)).into_response()
    }
}

impl From<sandbox_state::Error> for Problem {
    fn from(cause: sandbox_state::Error) -> Self {
        Self::unavailable(cause)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, offer, message) = match self {
            Self::SignedOut { message, has_provider } => {
                (StatusCode::UNAUTHORIZED, has_provider.then_some([("x-sign-in", "/login")]), message)
            }
            Self::Other(status, message) => (status, None, message),
        };
        (status, offer, visible(&message).into_owned()).into_response()
    }
}
