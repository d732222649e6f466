//! Takes what belongs to other repositories out of a reply that crosses them.

use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{Operation, Repository};
use serde_json::Value;

/// Whether an operation of one repository can return what another holds.
pub(super) fn crosses(operation: Operation) -> bool {
    let last = operation.path().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    matches!(
        last,
        "sub_issues" | "parent" | "blocked_by" | "blocking" | "relates_to" | "timeline" | "forks" | "events"
    ) || matches!(operation.name(), "repos/list-pull-requests-associated-with-commit" | "issues/get-event")
}

/// Takes the items of other repositories out, and says whether there were any.
pub(super) fn confine(reply: &mut Value, is_within: &dyn Fn(&Repository) -> bool) -> Result<bool, Refusal> {
    let is_foreign =
        |item: &Value| homes(item).any(|name| !Repository::parse(name).is_some_and(|it| is_within(&it)));
    if is_foreign(reply) {
        return Err(Refusal::new(
            Reason::Repository,
            "What this refers to lies outside this agent's repositories.",
        ));
    }
    let lists: Vec<&mut Vec<Value>> = match &mut *reply {
        Value::Array(items) => vec![items],
        Value::Object(members) => members.values_mut().filter_map(Value::as_array_mut).collect(),
        _ => Vec::new(),
    };
    let mut kept = None;
    for items in lists {
        let before = items.len();
        items.retain(|item| !is_foreign(item));
        kept = kept.or((items.len() < before).then_some(items.len()));
    }
    if let Some((kept, total)) = kept.zip(reply.get_mut("total_count")) {
        *total = kept.into();
    }
    Ok(kept.is_some())
}

/// The repositories of a reply and of its items.
pub(super) fn sources(reply: &Value) -> impl Iterator<Item = Repository> {
    let lists = reply.as_object().into_iter().flat_map(|members| members.values()).chain([reply]);
    let items = lists.filter_map(Value::as_array).flatten().chain([reply]);
    // Most of what a list of repositories holds is public, and is spared a look-up.
    items.filter(|item| item["private"] != false).flat_map(homes).filter_map(Repository::parse)
}

/// The repositories that an item is from or quotes.
fn homes(item: &Value) -> impl Iterator<Item = &str> {
    let quoted = ["sub_issue", "parent_issue", "blocked_by", "blocking", "issue"].map(|key| &item[key]);
    quoted.into_iter().chain([item, &item["source"]["issue"], &item["content"], &item["base"]]).flat_map(
        |item| {
            let by_url = item["repository_url"].as_str().and_then(|url| Some(url.split_once("/repos/")?.1));
            let event = item["repo"]["name"].as_str().filter(|name| name.contains('/'));
            let named = [
                &item["full_name"],
                &item["repository"]["full_name"],
                &item["repo"]["full_name"],
                &item["repository_full_name"],
            ];
            named.into_iter().filter_map(Value::as_str).chain(by_url).chain(event)
        },
    )
}
