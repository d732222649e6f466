//! The event that started a CI job. It holds what the API would give, and is filtered likewise.

use sandbox_policies::{HiddenText, InForce};
use serde_json::Value;

use crate::base::markdown::Format;
use crate::base::reading::{Association, Author, only_trusted};
use crate::base::{json, prose};

/// The event as the agent may read it, and the strangers whose text it still holds. Nothing can be looked up
/// before the run starts, so GitHub's word on each author stands.
pub fn filter_event(policy: &InForce, event: &[u8]) -> serde_json::Result<(Vec<u8>, Vec<String>)> {
    let mut event: Value = serde_json::from_slice(event)?;
    let mut strangers = Vec::new();
    if event["repository"]["private"] != true {
        prose::withhold(&mut event, None, &Value::Null, &mut |author: Author| {
            let is_trusted = author.association == Association::Invited || author.is_named_in(policy);
            if !is_trusted && !only_trusted(policy) && author.association == Association::Outsider {
                strangers.push(author.label());
            }
            !is_trusted && only_trusted(policy)
        });
    }
    let event = serde_json::to_vec_pretty(&event)?;
    let strips = policy.agents().any(|agent| agent.hidden_text == HiddenText::Strip);
    // An edit's event has the earlier text under `from`.
    let strip = |key: &[u8], quoted: &[u8]| {
        prose::strip(
            quoted,
            prose::format(key).or((key == b"from").then_some(Format::Markdown)).filter(|_| strips)?,
        )
    };
    Ok((json::rewrite_strings(&event, strip).unwrap_or(event), strangers))
}
