//! A request as other programs get it.

use sandbox_policies::Console;
use sandbox_state::approvals::ApprovalRequest;
use serde_json::{Value, json};

/// The object that `--json` prints, and that the notify command reads.
pub fn listed(request: &ApprovalRequest, is_held: bool, console: &Console) -> Value {
    let question = &request.question;
    json!({
        "id": request.id,
        "agent": question.agent,
        "operation": question.operation,
        "repository": question.repository,
        "input": question.input,
        "reasons": question.reasons,
        "has_read": question.has_read,
        "title": question.title,
        "details": question.details,
        "method": question.method,
        "url": question.url,
        "verdict": question.verdict,
        "client_left": !is_held,
        "link": console.link(&request.id),
        "asked": request.asked,
        "expires": request.expires(),
    })
}
