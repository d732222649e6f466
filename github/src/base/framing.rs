//! Refusals, in the form that each client shows to its user.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{Operation, Repository};
use sandbox_receipts::ReceiptId;
use serde_json::json;

use super::report::Report;

/// The header that marks a reply as our refusal, and names the reason.
pub const REFUSAL_HEADER: HeaderName = HeaderName::from_static("x-sandbox-refusal");

/// The form in which a client expects to be refused.
#[derive(Clone, Debug, Default)]
pub enum Framing {
    /// A JSON `message`, as in GitHub's own errors.
    #[default]
    Json,
    /// The same with GraphQL's `errors`. gh prints those only if they come with status 200.
    Graphql { is_gh: bool },
    /// Plain text, which git prints.
    Text,
    /// A line for each ref of a push.
    Push(Report),
}

impl Framing {
    /// Whether the client is git.
    pub fn is_git(&self) -> bool {
        matches!(self, Self::Text | Self::Push(_))
    }

    pub(crate) fn graphql(request: &HeaderMap) -> Self {
        let is_gh = request.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"GitHub CLI"));
        Self::Graphql { is_gh }
    }
}

/// A request that could not be made into a call, with what is known of it for its receipt.
#[derive(Debug)]
pub struct Unread {
    /// Why not.
    pub refusal: Refusal,
    /// How to say so.
    pub framing: Framing,
    /// The operation, if reading got that far.
    pub operation: Option<Operation>,
    /// The repository, if reading got that far.
    pub repository: Option<Repository>,
}

impl From<Refusal> for Box<Unread> {
    fn from(refusal: Refusal) -> Self {
        Self::new(Unread { refusal, framing: Framing::Json, operation: None, repository: None })
    }
}

/// The reply that tells the agent of a refusal.
pub fn refuse(framing: &Framing, refusal: &Refusal, receipt: Option<ReceiptId>) -> Response<Bytes> {
    let reason = refusal.reason;
    let message = explain(refusal);
    let mut response = match framing {
        Framing::Json | Framing::Graphql { .. } => {
            let mut body = json!({ "message": message, "reason": reason.as_str(), "receipt": receipt.map(|id| id.to_string()) });
            if matches!(framing, Framing::Graphql { .. }) {
                body["errors"] = json!([{ "type": "FORBIDDEN", "message": message }]);
            }
            plain(reason, "application/json; charset=utf-8", body.to_string())
        }
        Framing::Push(report) if report.is_read() => report.reject(&message),
        Framing::Text | Framing::Push(_) => plain(reason, "text/plain; charset=utf-8", message + "\n"),
    };
    if matches!(framing, Framing::Graphql { is_gh: true }) {
        *response.status_mut() = StatusCode::OK;
    }
    response.headers_mut().extend(refusal.details.iter().flat_map(|details| details.headers.clone()));
    response.headers_mut().insert(REFUSAL_HEADER, HeaderValue::from_static(reason.as_str()));
    response
}

fn explain(Refusal { reason, message, .. }: &Refusal) -> String {
    use Reason::{Branch, Denied, Graphql, Host, NoRule, OutcomeUnknown, ProtectedFile, Repository};

    let summary = match reason {
        // The cause may well be GitHub, or the token.
        Reason::FactUnavailable => return format!("The sandbox refused this call ({reason}). {message}"),
        OutcomeUnknown => return format!("The sandbox cannot tell whether this took effect. {message}"),
        NoRule | Denied | Graphql | Host | Repository | Branch | ProtectedFile => {
            " GET /_sandbox on the GitHub API lists what you may do."
        }
        _ => "",
    };
    format!(
        "The sandbox refused this call ({reason}); it was not GitHub, and your token is fine. {message}{summary}"
    )
}

fn plain(reason: Reason, content_type: &'static str, body: String) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() =
        if reason == Reason::OutcomeUnknown { StatusCode::CONFLICT } else { StatusCode::FORBIDDEN };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
