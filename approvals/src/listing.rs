//! A request as other programs get it.

use sandbox_state::approvals::ApprovalRequest;
use serde_json::{Value, json};

/// The object that `--json` prints, and that the notify command reads.
pub fn listed(request: &ApprovalRequest, is_held: bool) -> Value {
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
        "client_left": !is_held,
        "asked": request.asked,
        "expires": request.expires(),
    })
}
