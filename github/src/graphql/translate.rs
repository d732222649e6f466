//! The REST writes that a mutation equals.

use sandbox_policies::call::Refusal;
use sandbox_policies::{Operation, Repository};
use serde_json::{Map, Value, json};

use super::error::unlisted;
use super::mutation::{Change, Mutation, listing, replace, text};
use super::nodes::home;
use crate::base::path::{Path, encode};
use crate::operation::input::Input;

/// One REST write, or one of our own operations that REST lacks.
pub(super) struct Write {
    pub(super) operation: Operation,
    pub(super) repository: Repository,
    pub(super) input: Input,
}

/// None at all if it would change nothing.
pub(super) fn writes(mutation: &Mutation<'_>) -> Result<Vec<Write>, Refusal> {
    let (input, target, usual) = (mutation.input, mutation.target(), mutation.usual.name());
    let issue = || mutation.on(&["Issue", "PullRequest"], "issue_number", &target["number"]);
    let pull = || mutation.on(&["PullRequest"], "pull_number", &target["number"]);
    let comment = || mutation.on(&["IssueComment"], "comment_id", &target["fullDatabaseId"]);
    let thread =
        || mutation.on(&["PullRequestReviewThread"], "pull_number", &target["pullRequest"]["number"]);
    // With only its pull request, a review is the one that is pending there.
    let review = || {
        pull().or_else(|_| {
            let mut parameters =
                mutation.on(&["PullRequestReview"], "pull_number", &target["pullRequest"]["number"])?;
            parameters.insert("review_id".into(), text(&target["fullDatabaseId"]).into());
            Ok::<_, Refusal>(parameters)
        })
    };
    let repository = || mutation.on(&["Repository"], "", &Value::Null);
    let (body, labels, assignees) =
        (mutation.body(), mutation.names(&["labelIds"]), mutation.names(&ASSIGNEES));
    let with = |key: &str, value: Value| {
        let mut body = body.clone();
        body[key] = value;
        body
    };

    let mut writes = Writes { repository: mutation.repository()?, list: Vec::new() };
    match mutation.name {
        "createIssue" => {
            writes.add(usual, repository()?, body.clone());
            if let Some(parent) = input.get("parentIssueId").map(|id| mutation.nodes.get(id)) {
                writes.repository = home(parent).ok_or_else(super::nodes::outside)?;
                let number = mutation.on(&["Repository"], "issue_number", &parent["number"])?;
                writes.add("issues/add-sub-issue", number, json!({ "sub_issue": "the new issue" }));
            }
        }
        "updateIssue" | "updateIssueIssueType" => writes.add_unless_empty(usual, issue()?, body),
        "closeIssue" => writes.add(
            "issues/update",
            mutation.on(&["Issue"], "issue_number", &target["number"])?,
            with("state", "closed".into()),
        ),
        "reopenIssue" => writes.add(usual, issue()?, with("state", "open".into())),
        "closePullRequest" => writes.add("pulls/update", pull()?, with("state", "closed".into())),
        "reopenPullRequest" => writes.add(usual, pull()?, with("state", "open".into())),
        "updatePullRequest" => {
            let mut own = body.as_object().cloned().unwrap_or_default();
            let milestone = own.remove("milestone").map(|milestone| json!({ "milestone": milestone }));
            own.retain(|key, _| key != "labels" && key != "assignees");
            writes.add_unless_empty(usual, pull()?, own.into());
            writes.add_unless_empty("issues/update", issue()?, milestone.unwrap_or_default());
            writes.relabel(issue()?, replace(labels, &target["labels"]));
            writes.reassign(issue()?, replace(assignees, &target["assignees"]));
        }
        "addLabelsToLabelable" => writes.relabel(issue()?, (labels.unwrap_or_default(), Vec::new())),
        "removeLabelsFromLabelable" => writes.relabel(issue()?, (Vec::new(), labels.unwrap_or_default())),
        "addAssigneesToAssignable" => writes.reassign(issue()?, (assignees.unwrap_or_default(), Vec::new())),
        "removeAssigneesFromAssignable" => {
            writes.reassign(issue()?, (Vec::new(), assignees.unwrap_or_default()))
        }
        "replaceActorsForAssignable" => {
            writes.reassign(issue()?, replace(Some(assignees.unwrap_or_default()), &target["assignees"]));
        }
        "requestReviews" | "requestReviewsByLogin" => {
            let wanted = mutation.names(&REVIEWERS).unwrap_or_default();
            let (_, dropped) = replace(Some(wanted.clone()), &target["reviewRequests"]);
            writes.add_unless_empty(usual, pull()?, listing("reviewers", wanted));
            if input["union"] != true {
                writes.add_unless_empty(
                    "pulls/remove-requested-reviewers",
                    pull()?,
                    listing("reviewers", dropped),
                );
            }
        }
        "addComment" | "lockLockable" | "unlockLockable" | "addSubIssue" | "removeSubIssue"
        | "addBlockedBy" | "removeBlockedBy" => writes.add(usual, issue()?, body),
        "updateIssueComment" | "deleteIssueComment" => writes.add(usual, comment()?, body),
        "addReaction" if comment().is_ok() => {
            writes.add("reactions/create-for-issue-comment", comment()?, body)
        }
        "addReaction" => writes.add(usual, issue()?, body),
        "markPullRequestReadyForReview"
        | "convertPullRequestToDraft"
        | "addPullRequestReview"
        | "mergePullRequest"
        | "enablePullRequestAutoMerge"
        | "disablePullRequestAutoMerge" => writes.add(usual, pull()?, body),
        "updatePullRequestBranch" => {
            writes.add(
                usual,
                pull()?,
                json!({ "expected_head_sha": body["sha"], "update_method": body["update_method"] }),
            );
        }
        "addPullRequestReviewThread" => writes.add(usual, review()?, json!({ "comments": [body] })),
        "submitPullRequestReview" | "deletePullRequestReview" => writes.add(usual, review()?, body),
        "updateLabel" | "deleteLabel" => {
            writes.add(usual, mutation.on(&["Label"], "name", &target["name"])?, body)
        }
        "addPullRequestReviewThreadReply" => {
            let mut parameters = thread()?;
            parameters
                .insert("comment_id".into(), text(&target["comments"]["nodes"][0]["fullDatabaseId"]).into());
            writes.add(usual, parameters, body);
        }
        "resolveReviewThread" | "unresolveReviewThread" => {
            writes.add(usual, thread()?, with("thread", target["id"].clone()))
        }
        "addDiscussionComment" => {
            writes.add(usual, mutation.on(&["Discussion"], "discussion_number", &target["number"])?, body)
        }
        "createLabel" | "createPullRequest" | "createRef" | "mergeBranch" => {
            writes.add(usual, repository()?, body)
        }
        "updateRef" | "deleteRef" => {
            let name = mutation.ref_name();
            writes.add(usual, mutation.on(&["Ref"], "ref", &name.strip_prefix("refs/").into())?, body);
        }
        "createCommitOnBranch" => commit(mutation, &mut writes)?,
        name => return Err(unlisted(format_args!("The mutation {name}"))),
    }
    Ok(writes.list)
}

/// Each file is a write of its own, as it is over REST.
fn commit(mutation: &Mutation<'_>, writes: &mut Writes) -> Result<(), Refusal> {
    let (input, changes) = (mutation.input, &mutation.input["fileChanges"]);
    let branch = match &input["branch"]["branchName"] {
        Value::String(name) if mutation.target().is_null() => name.clone(),
        Value::Null if mutation.target()["prefix"] == "refs/heads/" => mutation.ref_name(),
        _ => {
            return Err(Refusal::malformed("Name the branch by its id, or by its repository and its name."));
        }
    };
    let message =
        [&input["message"]["headline"], &input["message"]["body"]].map(|it| it.as_str().unwrap_or_default());
    let message =
        sandbox_common::text::shorten(message.join("\n\n").trim_end(), LONGEST_MESSAGE).into_owned();
    for (key, operation) in [("additions", mutation.usual.name()), ("deletions", "repos/delete-file")] {
        for file in changes[key].as_array().into_iter().flatten() {
            let path = text(&file["path"]);
            Path::parse(&format!("/{}", encode(&path)))?;
            let mut body = json!({ "branch": branch, "message": message });
            if let Some(contents) = file.get("contents") {
                body["content"] = contents.clone();
            }
            writes.add(operation, Map::from_iter([("path".into(), path.into())]), body);
        }
    }
    if writes.list.is_empty() { Err(unlisted("A commit that changes no file")) } else { Ok(()) }
}

struct Writes {
    repository: Repository,
    list: Vec<Write>,
}

impl Writes {
    fn add(&mut self, operation: &str, mut parameters: Map<String, Value>, body: Value) {
        let repository = self.repository.clone();
        parameters
            .extend([("owner".into(), repository.owner().into()), ("repo".into(), repository.name().into())]);
        let input = Input { parameters, query: Vec::new(), body };
        self.list.push(Write { operation: Operation::named(operation), repository, input });
    }

    fn add_unless_empty(&mut self, operation: &str, parameters: Map<String, Value>, body: Value) {
        if body.as_object().is_some_and(|members| !members.is_empty()) {
            self.add(operation, parameters, body);
        }
    }

    fn relabel(&mut self, issue: Map<String, Value>, (added, removed): Change) {
        self.add_unless_empty("issues/add-labels", issue.clone(), listing("labels", added));
        for name in removed {
            let parameters = issue.clone().into_iter().chain([("name".into(), name.into())]);
            self.add("issues/remove-label", parameters.collect(), Value::Null);
        }
    }

    fn reassign(&mut self, issue: Map<String, Value>, (added, removed): Change) {
        self.add_unless_empty("issues/add-assignees", issue.clone(), listing("assignees", added));
        self.add_unless_empty("issues/remove-assignees", issue, listing("assignees", removed));
    }
}

const ASSIGNEES: [&str; 3] = ["assigneeIds", "actorIds", "actorLogins"];
const REVIEWERS: [&str; 6] = ["userIds", "botIds", "teamIds", "userLogins", "botLogins", "teamSlugs"];
const LONGEST_MESSAGE: usize = 4000;
