//! What each field of a query gives.

use serde_json::{Value, json};

use super::store::{Store, issue_type, thread, user};

pub fn resolve(store: Store<'_>, this: &Value, field: &str, arguments: &Value) -> Option<Value> {
    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    let all = |kind| store.within(this, kind, "", &Value::Null);
    let numbered = |kind, number| store.within(this, kind, "number", number).pop();
    let children = |kind, key| json!(store.within(this, kind, key, &this["number"]));
    let issues = |keep: &dyn Fn(&Value) -> bool| json!(store.select("issues", keep));
    let holds = |list: &Value, item: &Value| list.as_array().is_some_and(|list| list.contains(item));
    let side = |name: &str| this[name]["ref"].as_str().unwrap_or_default();
    let head_home = || match this["head"]["repo"]["full_name"].as_str() {
        Some(name) => store.named(name),
        None => store.repository(&this["home"]),
    };
    Some(match (this["__typename"].as_str()?, field) {
        ("Query", "viewer") => user("operator"),
        ("Query", "repository") => store.named(&format!("{}/{}", text("owner"), text("name")))?,
        ("Query", "node") => store.node(&arguments["id"])?,
        ("Query", "nodes") => arguments["ids"].as_array()?.iter().map(|id| json!(store.node(id))).collect(),
        ("Query", "search") => search(store, text("query"), text("type")),

        ("Repository", "parent") => store.repository(&all("parent").first()?["id"])?,
        ("Repository", "issue") => numbered("issues", &arguments["number"])?,
        ("Repository", "pullRequest") => numbered("pulls", &arguments["number"])?,
        ("Repository", "issueOrPullRequest") => {
            ["issues", "pulls"].iter().find_map(|it| numbered(it, &arguments["number"]))?
        }
        ("Repository", "milestone") => numbered("milestones", &arguments["number"])?,
        ("Repository", "discussion") => numbered("discussions", &arguments["number"])?,
        ("Repository", "issues" | "pullRequests") => {
            let is_wanted = |it: &Value| {
                (arguments["states"].is_null()
                    || holds(&arguments["states"], &state(it).to_uppercase().into()))
                    && (arguments["headRefName"].is_null() || arguments["headRefName"] == it["head"]["ref"])
            };
            all(if field == "issues" { "issues" } else { "pulls" })
                .into_iter()
                .rev()
                .filter(is_wanted)
                .collect()
        }
        ("Repository", "labels" | "milestones" | "releases" | "discussions") => json!(all(field)),
        ("Repository", "release") => {
            store.within(this, "releases", "tag_name", &arguments["tagName"]).pop()?
        }
        ("Repository", "label") => store.within(this, "labels", "name", &arguments["name"]).pop()?,
        ("Repository", "latestRelease") => all("releases").pop()?,
        ("Repository", "issueTypes") => json!([issue_type()]),
        ("Repository", "defaultBranchRef") => store.reference(this, "refs/heads/main")?,
        ("Repository", "ref") => store.reference(this, text("qualifiedName"))?,
        ("Repository", "object") => match store.bare(this).read(text("expression")) {
            Some(content) => json!({ "__typename": "Blob", "text": String::from_utf8_lossy(&content) }),
            None => store.commit(this, text("expression"))?,
        },
        (_, "assignableUsers" | "suggestedActors") => json!([user("operator"), user("reporter")]),

        ("Issue" | "PullRequest", "state") => state(this).into(),
        ("Issue" | "PullRequest", "closed") => (this["state"] == "closed").into(),
        ("Issue" | "PullRequest", "comments") => children("comments", "issue_number"),
        ("Issue" | "PullRequest", "assignedActors") => this["assignees"].clone(),
        ("Issue", "parent") => store.select("issues", |it| holds(&it["sub_issue_ids"], &this["id"])).pop()?,
        ("Issue", "subIssues") => issues(&|it| holds(&this["sub_issue_ids"], &it["id"])),
        ("Issue", "subIssuesSummary") => json!({ "total": this["sub_issue_ids"].as_array().map(Vec::len) }),
        ("Issue", "blockedBy") => issues(&|it| holds(&this["blocked_by_ids"], &it["id"])),
        ("Issue", "blocking") => issues(&|it| holds(&it["blocked_by_ids"], &this["id"])),

        ("PullRequest", "baseRefName") => side("base").into(),
        ("PullRequest", "headRefName") => side("head").into(),
        ("PullRequest", "baseRefOid") => store.bare(this).resolve(side("base"))?.into(),
        ("PullRequest", "headRefOid") => store.bare(this).resolve(side("head"))?.into(),
        ("PullRequest", "baseRef") => store.reference(this, side("base"))?,
        ("PullRequest", "headRef") => store.reference(&head_home()?, side("head"))?,
        ("PullRequest", "headRepository") => head_home()?,
        ("PullRequest", "headRepositoryOwner") => head_home()?["owner"].take(),
        ("PullRequest", "isCrossRepository") => (head_home()?["home"] != this["home"]).into(),
        ("PullRequest", "mergeable") => "MERGEABLE".into(),
        ("PullRequest", "mergeStateStatus") => this.get("mergeable_state").cloned().unwrap_or("clean".into()),
        ("PullRequest", "autoMergeRequest") => this["auto_merge"].clone(),
        ("PullRequest", "commits") => json!([{ "commit": store.commit(this, side("head"))? }]),
        ("PullRequest", "reviews" | "latestReviews") => children("reviews", "pull_number"),
        ("PullRequest", "reviewRequests") => this["requested_reviewers"]
            .as_array()?
            .iter()
            .map(|it| json!({ "requestedReviewer": it }))
            .collect(),
        ("PullRequest", "reviewThreads") => {
            let comments = store.within(this, "review_comments", "pull_number", &this["number"]);
            comments.into_iter().filter(|it| it["in_reply_to_id"].is_null()).map(thread).collect()
        }
        ("PullRequestReviewThread", "comments") => {
            json!(
                store.select("review_comments", |it| it["id"] == this["id"]
                    || it["in_reply_to_id"] == this["id"])
            )
        }
        (_, "pullRequest") if this.get("pull_number").is_some() => numbered("pulls", &this["pull_number"])?,
        ("Discussion", "comments") => children("discussion_comments", "discussion_number"),
        ("DiscussionComment", "discussion") => numbered("discussions", &this["discussion_number"])?,

        ("Commit", "blame") => json!({ "ranges": [{ "startingLine": 1, "endingLine": 1, "commit": this }] }),
        ("Commit", "statusCheckRollup") => json!({ "contexts": all("jobs") }),
        ("CheckRun", "checkSuite") => {
            json!({ "workflowRun": { "event": "push", "workflow": { "name": "CI" } } })
        }
        ("Ref", "target") => store.commit(this, this["full"].as_str()?)?,
        ("Ref", "compare") => {
            let is_current = store.bare(this).reaches(text("headRef"), this["full"].as_str()?);
            json!({ "aheadBy": 1, "behindBy": u8::from(!is_current) })
        }

        (_, "id") => this["node_id"].clone(),
        (_, "databaseId") => this["id"].clone(),
        (_, "fullDatabaseId") => this["id"].to_string().into(),
        (_, "author") => this["user"].clone(),
        (_, "viewerDidAuthor") => (this["user"]["login"] == "operator").into(),
        (_, "isDraft") => this["draft"].clone(),
        ("Release", "description") => this["body"].clone(),
        (_, "repository" | "baseRepository") => store.repository(&this["home"])?,
        (kind, "url") if this.get("url").is_none() => {
            let page = match kind {
                "Issue" => format!("issues/{}", this["number"]),
                "PullRequest" => format!("pull/{}", this["number"]),
                "IssueComment" => format!("issues/{}#issuecomment-{}", this["issue_number"], this["id"]),
                _ => format!("{kind}/{}", this["id"]),
            };
            format!("{}/{page}", store.repository(&this["home"])?["url"].as_str()?).into()
        }
        _ => this.get(field).or_else(|| this.get(snake_case(field)))?.clone(),
    })
}

fn state(this: &Value) -> &str {
    if this["merged"] == true { "merged" } else { this["state"].as_str().unwrap_or_default() }
}

/// Any scope will do, and with none the search covers everything.
fn search(store: Store<'_>, query: &str, kind: &str) -> Value {
    let terms: Vec<&str> =
        query.split([' ', '(', ')', '"']).filter(|term| !matches!(*term, "" | "OR")).collect();
    let scopes: Vec<_> =
        terms.iter().filter_map(|term| term.strip_prefix("repo:").or(term.strip_prefix("user:"))).collect();
    let mut homes = store.repositories();
    homes.retain(|it| {
        scopes.is_empty()
            || scopes.iter().any(|scope| it["nameWithOwner"] == *scope || it["owner"]["login"] == *scope)
    });
    let kind = match kind {
        "REPOSITORY" => return homes.into(),
        "DISCUSSION" => "discussions",
        _ if terms.contains(&"type:pr") || terms.contains(&"is:pr") => "pulls",
        _ => "issues",
    };
    let words = terms
        .iter()
        .map(|term| term.strip_prefix("label:").unwrap_or(term))
        .filter(|term| !term.contains(':'));
    json!(store.select(kind, |it| {
        homes.iter().any(|home| home["id"] == it["home"])
            && words.clone().all(|word| it.to_string().contains(word))
    }))
}

fn snake_case(name: &str) -> String {
    name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
}
