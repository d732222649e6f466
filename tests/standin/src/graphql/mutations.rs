//! What each mutation does to the model.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::store::{Store, thread, user};

/// Gives the payload, in which every field shows the object made or changed.
pub fn run(store: Store<'_>, name: &str, input: &Value) -> Option<Value> {
    let id = TARGETS.iter().find_map(|key| input.get(key)).unwrap_or(&input["branch"]["id"]);
    let target =
        store.node(id).or_else(|| store.named(input["branch"]["repositoryNameWithOwner"].as_str()?))?;
    let object = change(store, name, input, &target)?;
    let mut payload = json!({ "subject": target, "commentEdge": { "node": object }, "clientMutationId": input["clientMutationId"] });
    for field in RESULTS {
        payload[field] = object.clone();
    }
    Some(payload)
}

fn change(store: Store<'_>, name: &str, input: &Value, target: &Value) -> Option<Value> {
    let set = |changes| store.update(target, Some(changes));
    let text = |key: &str| input[key].as_str();
    let side = |name: &str| target[name]["ref"].as_str();
    let is_at_head = || {
        input["expectedHeadOid"].is_null()
            || store.bare(target).resolve(side("head").unwrap_or_default()).as_deref()
                == text("expectedHeadOid")
    };
    let link = |key: &str, other: &str| {
        let other = [store.node(&input[other])?["id"].take()];
        set(json!({ key: edit(&target[key], &other, name.starts_with("add")) }))
    };
    match name {
        "createIssue" | "createPullRequest" => {
            let number = store.github.model.lock().named(target["nameWithOwner"].as_str()?)?.next_number();
            let blank = json!({ "number": number, "state": "open", "labels": [], "assignees": [], "requested_reviewers": [], "auto_merge": null });
            let made = store.create(target, if name == "createIssue" { "issues" } else { "pulls" }, blank)?;
            store.update(&made, Some(members(store, input)?))
        }
        "updateIssue"
        | "updatePullRequest"
        | "updateIssueComment"
        | "updateIssueIssueType"
        | "replaceActorsForAssignable"
        | "requestReviews"
        | "requestReviewsByLogin" => set(members(store, input)?),
        "closeIssue" | "closePullRequest" => {
            set(json!({ "state": "closed", "state_reason": input["stateReason"] }))
        }
        "reopenIssue" | "reopenPullRequest" => set(json!({ "state": "open" })),
        "lockLockable" | "unlockLockable" => set(json!({ "locked": name == "lockLockable" })),
        "markPullRequestReadyForReview" | "convertPullRequestToDraft" => {
            set(json!({ "draft": name.ends_with("Draft") }))
        }
        "addLabelsToLabelable"
        | "removeLabelsFromLabelable"
        | "addAssigneesToAssignable"
        | "removeAssigneesFromAssignable" => {
            let key = if name.contains("Label") { "labels" } else { "assignees" };
            set(
                json!({ key: edit(&target[key], members(store, input)?[key].as_array()?, name.starts_with("add")) }),
            )
        }
        "addSubIssue" | "removeSubIssue" => link("sub_issue_ids", "subIssueId"),
        "addBlockedBy" | "removeBlockedBy" => link("blocked_by_ids", "blockingIssueId"),
        "addComment" => store.create(
            target,
            "comments",
            json!({ "issue_number": target["number"], "body": input["body"] }),
        ),
        "addReaction" => store.create(target, "reactions", json!({ "content": input["content"] })),
        "createLabel" => {
            store.create(target, "labels", json!({ "name": input["name"], "color": input["color"] }))
        }
        "updateLabel" => set(json!({ "name": input.get("name").unwrap_or(&target["name"]) })),
        "addPullRequestReviewThread" => {
            let comment =
                json!({ "pull_number": target["pull_number"], "path": input["path"], "body": input["body"] });
            store.create(target, "review_comments", comment).map(thread)
        }
        "deleteIssueComment" | "deleteLabel" | "deletePullRequestReview" => store.update(target, None),
        "addDiscussionComment" => store.create(
            target,
            "discussion_comments",
            json!({ "discussion_number": target["number"], "body": input["body"] }),
        ),
        "addPullRequestReview" | "submitPullRequestReview" => {
            let state = [("APPROVE", "APPROVED"), ("REQUEST_CHANGES", "CHANGES_REQUESTED")]
                .into_iter()
                .find(|it| input["event"] == it.0);
            let state =
                state.map_or(if input["event"].is_null() { "PENDING" } else { "COMMENTED" }, |it| it.1);
            if name.starts_with("submit") {
                return set(json!({ "state": state, "body": input["body"] }));
            }
            store.create(
                target,
                "reviews",
                json!({ "pull_number": target["number"], "state": state, "body": input["body"] }),
            )
        }
        "addPullRequestReviewThreadReply" => {
            let reply = json!({ "pull_number": target["pull_number"], "in_reply_to_id": target["id"], "body": input["body"] });
            store.create(target, "review_comments", reply)
        }
        "resolveReviewThread" | "unresolveReviewThread" => store
            .update(
                &store.node(&target["first"])?,
                Some(json!({ "isResolved": name.starts_with("resolve") })),
            )
            .map(thread),
        "mergePullRequest" if is_at_head() => {
            store.bare(target).merge(side("base")?, side("head")?, "Merge")?;
            set(json!({ "merged": true, "state": "closed" }))
        }
        "updatePullRequestBranch" if is_at_head() => {
            store.bare(target).merge(side("head")?, side("base")?, "Update").and(set(json!({})))
        }
        "enablePullRequestAutoMerge" if is_at_head() => {
            set(json!({ "auto_merge": { "merge_method": text("mergeMethod") } }))
        }
        "disablePullRequestAutoMerge" => set(json!({ "auto_merge": null })),
        "createRef" | "updateRef" => {
            let full = text("name").or(target["full"].as_str())?;
            store
                .bare(target)
                .text(&["update-ref", full, text("oid")?])
                .and_then(|_| store.reference(target, full))
        }
        "deleteRef" => {
            store.bare(target).text(&["update-ref", "-d", target["full"].as_str()?]).map(|_| json!({}))
        }
        "mergeBranch" => {
            store.commit(target, &store.bare(target).merge(text("base")?, text("head")?, "Merge")?)
        }
        "createCommitOnBranch" => {
            let listed = |key: &str| input["fileChanges"][key].as_array().into_iter().flatten();
            let contents = |file: &Value| BASE64_STANDARD.decode(file["contents"].as_str()?).ok();
            let files: Vec<_> = listed("additions")
                .chain(listed("deletions"))
                .map(|it| (it["path"].as_str().unwrap_or_default(), contents(it)))
                .collect();
            let files: Vec<_> = files.iter().map(|(path, contents)| (*path, contents.as_deref())).collect();
            let branch = input["branch"]["branchName"].as_str().or(target["name"].as_str())?;
            store.commit(
                target,
                &store.bare(target).commit(branch, &files, input["message"]["headline"].as_str()?)?,
            )
        }
        _ => None,
    }
}

/// An input as members of a stored object.
fn members(store: Store<'_>, input: &Value) -> Option<Value> {
    let mut members = json!({});
    for (key, value) in input.as_object()?.iter().filter(|(_, value)| !value.is_null()) {
        let nodes = || value.as_array()?.iter().map(|id| store.node(id)).collect::<Option<Value>>();
        let users =
            || value.as_array()?.iter().map(|login| login.as_str().map(user)).collect::<Option<Value>>();
        let (key, value) = match key.as_str() {
            "title" | "body" | "draft" => (key.as_str(), value.clone()),
            "state" => ("state", value.as_str()?.to_lowercase().into()),
            "baseRefName" | "headRefName" => (&key[..4], json!({ "ref": value })),
            "labelIds" => ("labels", nodes()?),
            "assigneeIds" | "actorIds" => ("assignees", nodes()?),
            "actorLogins" => ("assignees", users()?),
            "userIds" => ("requested_reviewers", nodes()?),
            "userLogins" => ("requested_reviewers", users()?),
            "milestoneId" => ("milestone", store.node(value)?),
            "issueTypeId" => ("issueType", store.node(value)?),
            _ => continue,
        };
        members[key] = value;
    }
    Some(members)
}

/// A list with these items added or removed.
fn edit(list: &Value, items: &[Value], adds: bool) -> Vec<Value> {
    let identity = |item: &Value| item.get("node_id").unwrap_or(item).clone();
    let kept = list
        .as_array()
        .into_iter()
        .flatten()
        .filter(|held| !items.iter().any(|it| identity(it) == identity(held)));
    kept.chain(items.iter().filter(|_| adds)).cloned().collect()
}

const TARGETS: [&str; 13] = [
    "id",
    "issueId",
    "subjectId",
    "labelableId",
    "assignableId",
    "lockableId",
    "pullRequestId",
    "pullRequestReviewId",
    "pullRequestReviewThreadId",
    "threadId",
    "discussionId",
    "refId",
    "repositoryId",
];
const RESULTS: [&str; 13] = [
    "issue",
    "issueComment",
    "label",
    "labelable",
    "assignable",
    "lockedRecord",
    "pullRequest",
    "pullRequestReview",
    "comment",
    "thread",
    "ref",
    "commit",
    "mergeCommit",
];
