//! Answers to the judge's questions.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use sandbox_policies::Repository;
use sandbox_policies::call::{IssueId, PullRequest, Reason, Refusal, RepositoryId, Visibility, is_object_id};
use serde_json::{Value, json};

use crate::base::api::{Api, parse, unavailable};
use crate::base::context::Context;
use crate::base::path::encode;

pub(crate) async fn repository(
    context: &Context,
    id: &RepositoryId,
    api: Api<'_>,
) -> Result<Repository, Refusal> {
    if let Some(known) = context.repositories.recall(id) {
        return Ok(known);
    }
    let at = async |path: String, pointer| {
        let reply = api.get(&path, "application/vnd.github+json").await?;
        // GitHub's reason for a 403 could name the owner.
        if matches!(reply.status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) {
            return Ok(None);
        }
        parse(&reply).map(|json| named(json.pointer(pointer)?))
    };
    let found = match id {
        RepositoryId::Number(number) => at(format!("/repositories/{number}"), "/full_name").await?,
        RepositoryId::Thread(number) => {
            at(format!("/notifications/threads/{number}"), "/repository/full_name").await?
        }
        RepositoryId::Alias(name) => {
            let described = api.find(&format!("/repos/{name}")).await?.unwrap_or_default();
            context.learn_visibility(name, &described);
            named(&described["full_name"]).or_else(|| Some(name.clone()))
        }
        RepositoryId::Own(name) => {
            api.json("/user").await?["login"].as_str().and_then(|owner| Repository::new(owner, name))
        }
        RepositoryId::Issue(id) => issue_by_id(*id, api).await?.map(|(repository, _)| repository),
    };
    // The same reason as for a repository outside `repos`, so that ids cannot be probed.
    let unknown = || Refusal::new(Reason::Repository, "The id belongs to none of this agent's repositories.");
    found.inspect(|repository| context.repositories.learn(id.clone(), repository)).ok_or_else(unknown)
}

/// `None` if GitHub does not say, for whatever reason.
pub(crate) async fn visibility(
    context: &Context,
    repository: &Repository,
    api: Api<'_>,
) -> Option<Visibility> {
    if let Some(known) = context.visibility.recall(repository) {
        return Some(known);
    }
    context.learn_visibility(repository, &api.json(&format!("/repos/{repository}")).await.ok()?)
}

/// The repository and the number of the issue or pull request behind `id`.
pub(crate) async fn issue(
    repository: &Repository,
    id: IssueId,
    api: Api<'_>,
) -> Result<(Repository, u64), Refusal> {
    let commented = async |kind: &str, id: u64, member: &str| {
        let comment = api.json(&format!("/repos/{repository}/{kind}/comments/{id}")).await?;
        let number = comment[member].as_str().and_then(|url| url.rsplit('/').next()?.parse().ok());
        Ok::<_, Refusal>(Some(repository.clone()).zip(number))
    };
    let found = match id {
        IssueId::Number(number) => Some((repository.clone(), number)),
        IssueId::Id(id) => issue_by_id(id, api).await?,
        IssueId::Comment(id) => commented("issues", id, "issue_url").await?,
        IssueId::ReviewComment(id) => commented("pulls", id, "pull_request_url").await?,
        IssueId::Unnamed => None,
    };
    found.ok_or_else(|| unavailable("GitHub did not say which issue it belongs to"))
}

/// REST cannot fetch an issue by its id. GraphQL can, by the older form of node id.
async fn issue_by_id(id: u64, api: Api<'_>) -> Result<Option<(Repository, u64)>, Refusal> {
    let query = "query($id: ID!) { node(id: $id) { ... on Issue { fullDatabaseId number repository { nameWithOwner } } } }";
    let reply = api.graphql(query, json!({ "id": BASE64_STANDARD.encode(format!("05:Issue{id}")) })).await?;
    let issue = &reply["data"]["node"];
    let found = named(&issue["repository"]["nameWithOwner"]).zip(issue["number"].as_u64());
    Ok(found.filter(|_| issue["fullDatabaseId"].as_str() == Some(&id.to_string())))
}

pub(crate) async fn pull_request(
    repository: &Repository,
    number: u64,
    api: Api<'_>,
) -> Result<PullRequest, Refusal> {
    let pull = api.json(&format!("/repos/{repository}/pulls/{number}")).await?;
    let text = |pointer| {
        let text = pull.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        text.ok_or_else(|| unavailable("GitHub did not name the pull request's branches"))
    };
    Ok(PullRequest {
        base: text("/base/ref")?,
        head: text("/head/ref")?,
        head_commit: text("/head/sha")?,
        head_repository: named(&pull["head"]["repo"]["full_name"]),
        merges_automatically: !pull["auto_merge"].is_null(),
        is_stacked: !pull["stack"].is_null() && pull["stack"]["position"] != 1,
    })
}

pub(crate) async fn commit(repository: &Repository, revision: &str, api: Api<'_>) -> Result<String, Refusal> {
    if is_object_id(revision) {
        return Ok(revision.to_ascii_lowercase());
    }
    // `owner:branch` would be another repository's.
    if revision.contains(':') || revision.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Refusal::malformed(format!(
            "{revision:?} is not a branch, tag or commit of this repository."
        )));
    }
    let commit = api.json(&format!("/repos/{repository}/commits/{}?per_page=1", encode(revision))).await?;
    let id = commit["sha"].as_str().filter(|id| is_object_id(id));
    id.map(str::to_owned).ok_or_else(|| unavailable("GitHub did not name the commit"))
}

fn named(json: &Value) -> Option<Repository> {
    Repository::parse(json.as_str()?)
}
