//! The REST writes that a mutation equals.

use sandbox_policies::call::Refusal;
use sandbox_policies::{Operation, Repository};
use serde_json::{Map, Value, json};

use super::input::{Change, listing, replace, text};
use super::nodes::{Nodes, home};
use super::unlisted;
use crate::rest;

/// One REST write, or one of our own operations that REST lacks.
pub(super) struct Write {
    pub(super) operation: Operation,
    pub(super) repository: Repository,
    pub(super) input: rest::Input,
}

/// A mutation, with what its ids stand for.
pub(super) struct Mutation<'a> {
    pub(super) name: &'a str,
    /// The operation that the allow-list gives it.
    pub(super) usual: Operation,
    pub(super) input: &'a Value,
    pub(super) nodes: &'a Nodes,
}

impl<'a> Mutation<'a> {
    /// The object that it changes, or in which it makes another.
    pub(super) fn target(&self) -> &'a Value {
        let id = TARGETS.iter().find_map(|key| self.input.get(key)).unwrap_or(&self.input["branch"]["id"]);
        self.nodes.get(id)
    }

    pub(super) fn repository(&self) -> Result<Repository, Refusal> {
        match (home(self.target()), self.input["branch"]["repositoryNameWithOwner"].as_str()) {
            (Some(repository), None) => Ok(repository),
            (None, Some(name)) if self.target().is_null() => {
                let (owner, name) = name.split_once('/').unwrap_or_default();
                rest::repository(owner, name)
            }
            _ => Err(Refusal::malformed(format!("{} must name one object in a repository.", self.name))),
        }
    }

    /// None at all if it would change nothing.
    pub(super) fn writes(&self) -> Result<Vec<Write>, Refusal> {
        let (input, target, usual) = (self.input, self.target(), self.usual.name());
        let issue = || self.on(&["Issue", "PullRequest"], "issue_number", &target["number"]);
        let pull = || self.on(&["PullRequest"], "pull_number", &target["number"]);
        let comment = || self.on(&["IssueComment"], "comment_id", &target["fullDatabaseId"]);
        let thread =
            || self.on(&["PullRequestReviewThread"], "pull_number", &target["pullRequest"]["number"]);
        let repository = || self.on(&["Repository"], "", &Value::Null);
        let (body, labels, assignees) = (self.body(), self.names(&["labelIds"]), self.names(&ASSIGNEES));
        let with = |key: &str, value: Value| {
            let mut body = body.clone();
            body[key] = value;
            body
        };

        let mut writes = Writes { repository: self.repository()?, list: Vec::new() };
        match self.name {
            "createIssue" => {
                writes.add(usual, repository()?, body.clone());
                if let Some(parent) = input.get("parentIssueId").map(|id| self.nodes.get(id)) {
                    writes.repository = home(parent).ok_or_else(super::nodes::outside)?;
                    let number = self.on(&["Repository"], "issue_number", &parent["number"])?;
                    writes.add("issues/add-sub-issue", number, json!({ "sub_issue": "the new issue" }));
                }
            }
            "updateIssue" | "updateIssueIssueType" => writes.add_unless_empty(usual, issue()?, body),
            "closeIssue" => writes.add(
                "issues/update",
                self.on(&["Issue"], "issue_number", &target["number"])?,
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
            "addAssigneesToAssignable" => {
                writes.reassign(issue()?, (assignees.unwrap_or_default(), Vec::new()))
            }
            "removeAssigneesFromAssignable" => {
                writes.reassign(issue()?, (Vec::new(), assignees.unwrap_or_default()))
            }
            "replaceActorsForAssignable" => {
                writes.reassign(issue()?, replace(Some(assignees.unwrap_or_default()), &target["assignees"]));
            }
            "requestReviews" | "requestReviewsByLogin" => {
                let wanted = self.names(&REVIEWERS).unwrap_or_default();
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
            "addPullRequestReviewThreadReply" => {
                let mut parameters = thread()?;
                parameters.insert(
                    "comment_id".into(),
                    text(&target["comments"]["nodes"][0]["fullDatabaseId"]).into(),
                );
                writes.add(usual, parameters, body);
            }
            "resolveReviewThread" | "unresolveReviewThread" => {
                writes.add(usual, thread()?, with("thread", target["id"].clone()))
            }
            "addDiscussionComment" => {
                writes.add(usual, self.on(&["Discussion"], "discussion_number", &target["number"])?, body)
            }
            "createPullRequest" | "createRef" | "mergeBranch" => writes.add(usual, repository()?, body),
            "updateRef" | "deleteRef" => {
                let name = self.ref_name();
                writes.add(usual, self.on(&["Ref"], "ref", &name.strip_prefix("refs/").into())?, body);
            }
            "createCommitOnBranch" => self.commit(&mut writes)?,
            name => return Err(unlisted(format_args!("The mutation {name}"))),
        }
        Ok(writes.list)
    }

    /// Each file is a write of its own, as it is over REST.
    fn commit(&self, writes: &mut Writes) -> Result<(), Refusal> {
        let (input, changes) = (self.input, &self.input["fileChanges"]);
        let branch = match &input["branch"]["branchName"] {
            Value::String(name) if self.target().is_null() => name.clone(),
            Value::Null if self.target()["prefix"] == "refs/heads/" => self.ref_name(),
            _ => {
                return Err(Refusal::malformed(
                    "Name the branch by its id, or by its repository and its name.",
                ));
            }
        };
        let message = [&input["message"]["headline"], &input["message"]["body"]]
            .map(|it| it.as_str().unwrap_or_default());
        let message =
            sandbox_common::text::shorten(message.join("\n\n").trim_end(), LONGEST_MESSAGE).into_owned();
        for (key, operation) in [("additions", self.usual.name()), ("deletions", "repos/delete-file")] {
            for file in changes[key].as_array().into_iter().flatten() {
                let path = text(&file["path"]);
                rest::Path::parse(&format!("/{}", rest::encode(&path)))?;
                let mut body = json!({ "branch": branch, "message": message });
                if let Some(contents) = file.get("contents") {
                    body["content"] = contents.clone();
                }
                writes.add(operation, Map::from_iter([("path".into(), path.into())]), body);
            }
        }
        if writes.list.is_empty() { Err(unlisted("A commit that changes no file")) } else { Ok(()) }
    }

    /// The parameter that names the target in a REST path, if the target is of one of these types.
    fn on(&self, kinds: &[&str], parameter: &str, value: &Value) -> Result<Map<String, Value>, Refusal> {
        let kind = self.target()["__typename"].as_str().unwrap_or_default();
        if !kinds.contains(&kind) {
            return Err(unlisted(format_args!("{} on a {kind}", self.name)));
        }
        Ok(Some((parameter.to_owned(), text(value).into()))
            .filter(|_| !value.is_null())
            .into_iter()
            .collect())
    }

    fn ref_name(&self) -> String {
        text(&self.target()["prefix"]) + &text(&self.target()["name"])
    }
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
        let input = rest::Input { parameters, query: Vec::new(), body };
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

/// The inputs that name a mutation's target. None of the listed inputs has two of them.
pub(super) const TARGETS: [&str; 12] = [
    "id",
    "issueId",
    "subjectId",
    "labelableId",
    "assignableId",
    "lockableId",
    "pullRequestId",
    "pullRequestReviewThreadId",
    "threadId",
    "discussionId",
    "refId",
    "repositoryId",
];
const ASSIGNEES: [&str; 3] = ["assigneeIds", "actorIds", "actorLogins"];
const REVIEWERS: [&str; 6] = ["userIds", "botIds", "teamIds", "userLogins", "botLogins", "teamSlugs"];
const LONGEST_MESSAGE: usize = 4000;
