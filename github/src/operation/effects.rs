//! What each write does beyond its own name: to refs, to files, to other repositories.

use sandbox_policies::call::{
    Action, Effect, Pin, Place, Reason, RefName, Refusal, RepositoryId, Tip, is_object_id,
};
use sandbox_policies::{Operation, Repository};
use serde_json::Value;

use super::input::Input;

/// The actions of a write, the one that names it first.
pub(crate) fn of_write(operation: Operation, place: Place, input: &Input) -> Result<Vec<Action>, Refusal> {
    let mut write = Write { input, action: Action::new(operation, place), implied: Vec::new() };
    if write.classify(operation.name())? {
        // GitHub merges the query into the body, and we judged only the body.
        let is_overridden = |name: &&str| {
            input.parameter(name).zip(input.body.get(name)).is_some_and(|(own, given)| given != own)
        };
        if !input.query.is_empty() || ["path", "ref"].iter().any(is_overridden) {
            return Err(Refusal::malformed(format!(
                "{operation} takes each parameter once, in its path or its JSON body. Leave out the query."
            )));
        }
    } else if !PLAIN.lines().any(|name| name == operation.name()) {
        return Err(Refusal::new(
            Reason::NoRule,
            format!("The sandbox does not know what {operation} can change."),
        ));
    }
    let is_read_below =
        |key: &str| key.contains("assign") || key.contains("issue_id") || key.contains("repository_id");
    if let Some((key, _)) = input.query.iter().find(|(key, _)| is_read_below(key)) {
        return Err(Refusal::malformed(format!("{key:?} belongs in the JSON body, not in the query.")));
    }
    write.reach_named_ids()?;

    let Write { mut action, implied, .. } = write;
    let keys = || {
        input
            .body
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, _)| key.as_str())
    };
    action.does_more = !input.query.is_empty() || keys().any(|key| !PLAIN_MEMBERS.contains(&key));
    let mut actions: Vec<Action> =
        implied.iter().map(|name| action.implying(Operation::named(name))).collect();
    // An update that only closes is a closing, so a rule for that alone admits it.
    let only_closes = implied.iter().any(|name| name.ends_with("/close"))
        && input
            .body
            .as_object()
            .is_some_and(|body| body.keys().all(|key| matches!(key.as_str(), "state" | "state_reason")));
    // Only GraphQL offers this, and a rule for updating a branch does not cover rewriting it.
    if input.body["update_method"] == "rebase" {
        actions.push(Action::new(Operation::named("git/force-push"), action.place.clone()));
    }
    if !only_closes {
        actions.insert(0, action);
    }
    Ok(actions)
}

struct Write<'a> {
    input: &'a Input,
    action: Action,
    implied: Vec<&'static str>,
}

impl<'a> Write<'a> {
    /// Notes the effects that depend on the input, and says whether this operation has any.
    fn classify(&mut self, name: &str) -> Result<bool, Refusal> {
        let path = |name| self.input.parameter(name).unwrap_or_default();
        let pull = path("pull_number").parse().unwrap_or_default();
        match name {
            "repos/create-or-update-file-contents" | "repos/delete-file" => {
                match self.optional("branch")? {
                    Some(branch) => {
                        let (branch, paths) = (RefName::branch(branch)?, vec![path("path").to_owned()]);
                        self.add(Effect::Commit { branch, paths });
                    }
                    // That is all that is known until the default branch has been looked up and filled in.
                    None => self.action.effects.extend([Effect::AnyBranch, Effect::AnyFile]),
                }
            }
            "git/create-ref" => {
                self.add(Effect::Point {
                    name: RefName::parse(self.text("ref")?)?,
                    from: Tip::Absent,
                    to: self.object("sha")?,
                });
            }
            "git/update-ref" => {
                let from = if self.is_set("force") { Tip::Forced } else { Tip::Behind };
                self.add(Effect::Point {
                    name: RefName::parse(&format!("refs/{}", path("ref")))?,
                    from,
                    to: self.object("sha")?,
                });
            }
            "git/delete-ref" => self.add(Effect::Delete(RefName::parse(&format!("refs/{}", path("ref")))?)),
            "repos/merge" => {
                let (name, revision) = (RefName::branch(self.text("base")?)?, self.text("head")?.to_owned());
                self.add(Effect::Bring { name, revision, pin: Pin::Member("head") });
            }
            "repos/merge-upstream" => {
                self.commit_to(self.text("branch")?)?;
                self.add(Effect::AnyFile);
            }
            "repos/rename-branch" => {
                self.add(Effect::Delete(RefName::branch(path("branch"))?));
                self.commit_to(self.text("new_name")?)?;
            }
            "repos/create-deployment" => {
                let target = self.text("ref")?;
                if self.input.body["auto_merge"] != false && !is_object_id(target) {
                    self.commit_to(target)?;
                }
            }
            "repos/create-release" | "repos/update-release" => {
                match (self.optional("tag_name")?, self.optional("target_commitish")?) {
                    (tag, Some(revision)) => {
                        // A draft follows its branch, which never holds what the guardrails would refuse.
                        let draft = &self.input.body["draft"];
                        let makes_no_tag =
                            *draft == true || draft.is_null() && name == "repos/update-release";
                        let pin = if makes_no_tag && is_branch(revision) {
                            Pin::None
                        } else {
                            Pin::Member("target_commitish")
                        };
                        let name = RefName::tag(tag.unwrap_or("release"))?;
                        self.add(Effect::Bring { name, revision: revision.to_owned(), pin });
                    }
                    (tag, None) => {
                        self.imply_if(tag.is_some() || self.input.body["draft"] == false, &["git/push-tag"])
                    }
                }
            }
            "pulls/merge" | "pulls/merge-async" => {
                self.imply_if(name != "pulls/merge", &["pulls/merge"]);
                self.add(Effect::Merge { pull, pin: self.pin("sha")? });
            }
            "pulls/update-branch" => {
                self.add(Effect::UpdateBranch { pull, pin: self.pin("expected_head_sha")? })
            }
            "pulls/update" => {
                self.imply_if(self.closes(), &["pulls/close"]);
                if let Some(base) = self.optional("base")? {
                    self.add(Effect::Retarget { pull, base: RefName::branch(base)? });
                }
            }
            "pulls/create" => {
                let fork = self.optional("head")?.and_then(|head| head.split_once(':'));
                match (fork, self.optional("head_repo")?) {
                    (_, Some(full)) if full.contains('/') => self.reach_full(full)?,
                    (None, None) => {}
                    (fork, name) => self.reach(
                        fork.map_or(path("owner"), |(owner, _)| owner),
                        name.unwrap_or(path("repo")),
                    )?,
                }
            }
            "pulls/create-review" | "pulls/submit-review" => {
                let is_approval =
                    self.optional("event")?.is_some_and(|event| event.trim().eq_ignore_ascii_case("approve"));
                self.imply_if(is_approval, &["pulls/approve"]);
            }
            "issues/create" => {
                self.imply_if(self.is_set("labels"), &["issues/add-labels"]);
                self.imply_if(self.is_set("assignees") || self.is_set("assignee"), &["issues/add-assignees"]);
                self.imply_if(self.is_set("parent_issue_id"), &["issues/add-sub-issue"]);
            }
            "issues/update" => {
                let has = |key| self.input.body.get(key).is_some();
                let (labels, assignees) = (has("labels"), has("assignees") || has("assignee"));
                self.imply_if(self.closes(), &["issues/close"]);
                self.imply_if(labels, &["issues/set-labels", "issues/add-labels", "issues/remove-label"]);
                self.imply_if(assignees, &["issues/add-assignees", "issues/remove-assignees"]);
            }
            "issues/set-labels" => self.imply_if(true, &["issues/add-labels", "issues/remove-label"]),
            "issues/remove-all-labels" => self.imply_if(true, &["issues/remove-label"]),
            "issues/approve-suggestion" => {
                self.imply_if(true, &["issues/close", "issues/add-labels", "issues/add-assignees"])
            }
            // Their other issue is found with the ids of every write.
            "issues/add-sub-issue"
            | "issues/remove-sub-issue"
            | "issues/reprioritize-sub-issue"
            | "issues/add-blocked-by-dependency"
            | "issues/add-relates-to" => {}
            "repos/create-in-org" => {
                self.action.place = Place::Repository(repository(path("org"), self.text("name")?)?)
            }
            "repos/create-for-authenticated-user" => self.action.place = own(self.text("name")?)?,
            "repos/create-fork" => {
                self.reach_new("organization", self.optional("name")?.unwrap_or(path("repo")))?
            }
            "repos/create-using-template" => self.reach_new("owner", self.text("name")?)?,
            "repos/transfer" => {
                self.reach(self.text("new_owner")?, self.optional("new_name")?.unwrap_or(path("repo")))?
            }
            "repos/update" => {
                if let Some(name) = self.optional("name")? {
                    self.reach(path("owner"), name)?;
                }
                if self.is_set("default_branch") {
                    self.add(Effect::AnyBranch);
                }
            }
            "security-advisories/create-fork" => {
                self.add(Effect::Reach(Place::Owner(path("owner").to_lowercase())))
            }
            "markdown/render" => self.optional("context")?.map_or(Ok(()), |full| self.reach_full(full))?,
            "migrations/start-for-org"
            | "migrations/start-for-authenticated-user"
            | "code-scanning/create-variant-analysis"
            | "codespaces/publish-for-authenticated-user" => {
                self.add(Effect::Reach(Place::Owner("*".into())))
            }
            "pull-request-stacks/create" | "pull-request-stacks/add" => self.add(Effect::AnyBranch),
            "code-scanning/commit-autofix"
            | "migrations/start-import"
            | "migrations/update-import"
            | "agent-tasks/create-task-in-repo"
            | "codespaces/export-for-authenticated-user" => {
                self.action.effects.extend([Effect::AnyBranch, Effect::AnyFile]);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Issues and repositories that any write may name by id.
    fn reach_named_ids(&mut self) -> Result<(), Refusal> {
        type Kind = fn(u64) -> RepositoryId;
        let issues = ["issue_id", "sub_issue_id", "parent_issue_id", "duplicate_issue_id"]
            .map(|key| (key, RepositoryId::Issue as Kind));
        let repositories = ["repository_id", "repository_ids", "selected_repository_ids"]
            .map(|key| (key, RepositoryId::Number as Kind));
        for (key, kind) in issues.into_iter().chain(repositories) {
            let given = &self.input.body[key];
            let in_path = self.input.parameter(key).and_then(|id| id.parse::<u64>().ok()).map(Value::from);
            let listed = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
            for id in listed.iter().chain(&in_path).filter(|id| !id.is_null()) {
                let in_text = || id.as_str().filter(|text| !text.starts_with(['0', '+']))?.parse().ok();
                let id = id
                    .as_u64()
                    .or_else(in_text)
                    .ok_or_else(|| Refusal::malformed(format!("`{key}` must be a number.")))?;
                self.add(Effect::Reach(Place::Behind(kind(id))));
            }
        }
        // These hand the issue to another agent, which writes wherever it is told to.
        let is_copilot = |key| {
            let given = self.input.body[key].to_string().to_ascii_lowercase();
            given.contains("copilot-swe-agent")
                || given.contains("\"copilot\"")
                || given.contains("\"@copilot\"")
        };
        let assigns = self.action.operation != Some(Operation::named("issues/remove-assignees"));
        if assigns && ["assignees", "assignee"].into_iter().any(is_copilot) {
            self.action.effects.extend([Effect::AnyBranch, Effect::AnyFile]);
        }
        if self.is_set("agent_assignment") {
            self.action.effects.extend([
                Effect::AnyBranch,
                Effect::AnyFile,
                Effect::Reach(Place::Owner("*".into())),
            ]);
        }
        Ok(())
    }

    fn add(&mut self, effect: Effect) {
        self.action.effects.push(effect);
    }

    fn imply_if(&mut self, condition: bool, operations: &[&'static str]) {
        self.implied.extend(operations.iter().filter(|_| condition));
    }

    fn commit_to(&mut self, branch: &str) -> Result<(), Refusal> {
        RefName::branch(branch).map(|branch| self.add(Effect::Commit { branch, paths: Vec::new() }))
    }

    fn reach(&mut self, owner: &str, name: &str) -> Result<(), Refusal> {
        repository(owner, name).map(|repository| self.add(Effect::Reach(Place::Repository(repository))))
    }

    fn reach_full(&mut self, full: &str) -> Result<(), Refusal> {
        let (owner, name) = full.split_once('/').unwrap_or_default();
        self.reach(owner, name)
    }

    /// A new repository, under the owner that `key` names or else under the token's own account.
    fn reach_new(&mut self, key: &str, name: &str) -> Result<(), Refusal> {
        // `org` is an older spelling that GitHub still reads.
        match self.optional(key)?.or(self.optional("org")?) {
            Some(owner) => self.reach(owner, name),
            None => own(name).map(|place| self.add(Effect::Reach(place))),
        }
    }

    fn pin(&self, key: &'static str) -> Result<Pin, Refusal> {
        Ok(self.optional(key)?.map_or(Pin::Member(key), |given| Pin::Given(given.to_owned())))
    }

    fn closes(&self) -> bool {
        self.is_set("state") && self.input.body["state"] != "open"
    }

    /// GitHub may take any other value for true.
    fn is_set(&self, key: &str) -> bool {
        let value = &self.input.body[key];
        !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty))
    }

    fn object(&self, key: &str) -> Result<String, Refusal> {
        let id = Some(self.text(key)?).filter(|id| is_object_id(id));
        id.map(str::to_ascii_lowercase)
            .ok_or_else(|| Refusal::malformed(format!("`{key}` must be a whole object id.")))
    }

    fn text(&self, key: &str) -> Result<&'a str, Refusal> {
        self.optional(key)?.ok_or_else(|| Refusal::malformed(format!("The JSON body needs `{key}`.")))
    }

    fn optional(&self, key: &str) -> Result<Option<&'a str>, Refusal> {
        match &self.input.body[key] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => Err(Refusal::malformed(format!("`{key}` must be a string."))),
        }
    }
}

pub(crate) fn repository(owner: &str, name: &str) -> Result<Repository, Refusal> {
    Repository::new(owner, name).ok_or_else(|| {
        Refusal::malformed("A repository must be named plainly: its owner and its name, in letters, digits, `-`, `_` and `.`, without `.git`.")
    })
}

/// Outside REST, GitHub serves a repository under its former names, wherever it has moved to.
pub(crate) fn present_name(repository: &Repository) -> Effect {
    Effect::Reach(Place::Behind(RepositoryId::Alias(repository.clone())))
}

/// Whether GitHub can take a revision only for a branch or a tag: not for a fork's pull request or a short id.
fn is_branch(revision: &str) -> bool {
    RefName::branch(revision).is_ok()
        && !revision.to_ascii_lowercase().starts_with("pull/")
        && !revision.rsplit("-g").next().is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn own(name: &str) -> Result<Place, Refusal> {
    Ok(Place::Behind(RepositoryId::Own(repository("owner", name)?.name().to_owned())))
}

const PLAIN: &str = include_str!("../../data/plain-writes.txt");

/// All that the bodies of the low-risk operations hold.
const PLAIN_MEMBERS: [&str; 6] = ["body", "labels", "assignees", "reviewers", "team_reviewers", "content"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_write_in_the_catalogue_is_classified_once() {
        let input = Input::default();
        for operation in
            Operation::all().filter(|operation| operation.is_write() && operation.path().is_some())
        {
            let mut write =
                Write { input: &input, action: Action::new(operation, Place::Account), implied: Vec::new() };
            let has_effects = write.classify(operation.name()).unwrap_or(true);
            let is_plain = PLAIN.lines().any(|name| name == operation.name());
            assert!(
                has_effects != is_plain,
                "{operation} belongs either in `classify` or in data/plain-writes.txt"
            );
        }
        for name in PLAIN.lines().filter(|line| !line.starts_with('#')) {
            assert!(Operation::find(name).is_some(), "{name}");
        }
    }
}
