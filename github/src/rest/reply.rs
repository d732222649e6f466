//! What a REST reply may tell the agent.

use std::sync::LazyLock;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LINK};
use http::response::Parts;
use http::{HeaderMap, HeaderValue};
use memchr::memmem;
use sandbox_policies::call::{Effect, Place, Refusal, RepositoryId};
use sandbox_policies::judge::Permit;
use sandbox_policies::{HiddenText, InForce, Operation, Repository};
use serde_json::Value;

use super::confine;
use crate::base::context::Context;
use crate::base::encoding::unreadable;
use crate::base::hosts::Service;
use crate::base::markdown::{self, Format};
use crate::base::reading::{Reader, only_trusted};
use crate::base::{json, prose};

/// Whether the reply is a file or a git object, which passes as it is.
pub(super) fn is_verbatim(operation: Option<Operation>, request: &HeaderMap) -> bool {
    let accepts =
        |word: &[u8]| request.get(ACCEPT).is_some_and(|value| memmem::find(value.as_bytes(), word).is_some());
    match operation.map(Operation::name).unwrap_or_default() {
        "git/get-blob" | "repos/get-release-asset" | "code-scanning/get-analysis" => true,
        name if FILES.contains(&name) => accepts(b".raw") || accepts(b".html"),
        _ => false,
    }
}

/// Whether the reply may be large, and is passed on as it arrives.
pub(crate) fn may_stream(permit: &Permit) -> bool {
    let headers = &permit.request().headers;
    let is_diff = |accept: &HeaderValue| {
        [&b".diff"[..], b".patch"].iter().any(|word| memmem::find(accept.as_bytes(), word).is_some())
    };
    is_verbatim(permit.operation(), headers) || headers.get(ACCEPT).is_some_and(is_diff)
}

/// Learns from the head of a reply, and says whether its body must be filtered.
pub(crate) fn notice(context: &Context, permit: &Permit, head: &mut Parts) -> bool {
    if head.status.is_success() {
        follow_link(context, permit, &mut head.headers);
    }
    let kind =
        head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or("application/json");
    if is_verbatim(permit.operation(), &permit.request().headers) {
        // A file's description, with its token, comes as plain JSON. The file itself never does.
        return permit.operation().is_some_and(|operation| FILES.contains(&operation.name()))
            && kind.starts_with("application/json");
    }
    kind.contains("json")
}

/// Links to further pages use ids where the request used names.
fn follow_link(context: &Context, permit: &Permit, headers: &mut HeaderMap) {
    let Some(links) = headers.get(LINK).and_then(|links| links.to_str().ok()) else { return };
    let first = links.split(['<', '?', '>']).nth(1).unwrap_or_default();
    let Some((Service::Api, path)) = context.hosts.locate_url(first) else { return };
    let mut segments = path.split('/').skip(1);
    match (segments.next(), segments.next().and_then(|id| id.parse().ok()), permit.call().actions.first()) {
        (Some("repositories"), Some(id), Some(action)) => {
            if let Place::Repository(repository) = &action.place {
                context.repositories.learn(RepositoryId::Number(id), repository);
            }
        }
        // Path rules know these by name only.
        (Some("organizations" | "user"), Some(_), _) => {
            let own = context.hosts.url(Service::Api, permit.call().path.as_deref().unwrap_or(path));
            if let Ok(renamed) = HeaderValue::try_from(links.replace(first, &own)) {
                headers.insert(LINK, renamed);
            }
        }
        _ => {}
    }
}

pub(crate) fn filter(
    context: &Context,
    policy: &InForce,
    permit: &Permit,
    head: &mut Parts,
    mut body: Bytes,
) -> Result<Bytes, Refusal> {
    if head.status == http::StatusCode::PARTIAL_CONTENT {
        return Err(unreadable());
    }
    let operation = permit.operation();
    let strips = policy.agents().any(|agent| agent.hidden_text == HiddenText::Strip);
    if head.status.is_success() && !body.is_empty() {
        let mut reader = Reader::new(context, policy);
        body = read_items(&mut reader, permit, strips, body)?;
        head.extensions.insert(reader.reading);
    }
    if let (Some(GET_ISSUE | CREATE_ISSUE), Some(repository)) = (operation, permit.repository())
        && policy.current.rules.names(ADD_SUB_ISSUE)
        && let Ok(Identified { id }) = serde_json::from_slice(&body)
    {
        context.repositories.learn(RepositoryId::Issue(id), repository);
    }

    let name = operation.map(Operation::name).unwrap_or_default();
    let strips = strips && has_prose(operation) && markdown::may_hide(&body);
    let is_alert = name.starts_with("secret-scanning/");
    static TOKEN: LazyLock<memmem::Finder<'_>> = LazyLock::new(|| memmem::Finder::new("token"));
    if strips || is_alert || TOKEN.find(&body).is_some() {
        let edit = |key: &[u8], raw: &[u8]| {
            let text = || serde_json::from_slice::<String>(raw).ok();
            match key {
                b"temp_clone_token" | b"temp_download_token" => (raw.len() > 2).then(String::new),
                b"secret" if is_alert => Some("[removed by the sandbox]".into()),
                b"name" if strips && name.contains("release") => prose::strip(raw, Format::Plain),
                _ if key.ends_with(b"url") && memmem::find(raw, b"token=").is_some() => {
                    without_token(&text()?)
                }
                _ => prose::strip(raw, prose::format(key).filter(|_| strips)?),
            }
        };
        body = json::rewrite_strings(&body, edit).map_or(body, Bytes::from);
    }
    Ok(context.scanner.without_credentials(body))
}

/// The part of filtering that must parse the reply. A page from one repository is spared it, once that is known
/// to be private or to hold a stranger's text.
fn read_items(reader: &mut Reader<'_>, permit: &Permit, strips: bool, body: Bytes) -> Result<Bytes, Refusal> {
    static ASSOCIATION: LazyLock<memmem::Finder<'_>> =
        LazyLock::new(|| memmem::Finder::new("author_association"));
    let (policy, operation, home) = (reader.policy, permit.operation(), permit.repository());
    // The API's root holds templates, such as a `repository_url`, which name no repository.
    let crosses = home.is_none() && operation != Some(ROOT) || operation.is_some_and(confine::crosses);
    let minds_authors = has_prose(operation)
        && (crosses || home.is_some_and(|home| reader.minds_authors_in(home)))
        && (only_trusted(policy) || ASSOCIATION.find(&body).is_some());
    let opens = matches!(operation, Some(CREATE_ISSUE | CREATE_PULL));
    if !crosses && !minds_authors && !opens {
        return Ok(body);
    }

    let mut reply: Value = serde_json::from_slice(&body).map_err(|_| unreadable())?;
    let mut is_changed = false;
    if crosses && permit.carries_token() {
        is_changed =
            policy.is_bounded() && confine::confine(&mut reply, &|it: &Repository| policy.covers(it))?;
        reader.reading.repositories.extend(confine::sources(&reply));
        // The count of a search tells of results that this page does not list.
        if reply["total_count"].as_u64() > reply["items"].as_array().map(|items| items.len() as u64) {
            let effects = permit.call().actions.iter().flat_map(|action| &action.effects);
            reader.reading.repositories.extend(effects.filter_map(|effect| match effect {
                Effect::Reach(Place::Repository(searched)) => Some(searched.clone()),
                _ => None,
            }));
        }
    }
    reader.reading.opened.extend(home.cloned().zip(reply["number"].as_u64()).filter(|_| opens));
    if minds_authors {
        let sent =
            serde_json::from_slice(permit.request().body.in_memory().unwrap_or_default()).unwrap_or_default();
        prose::withhold(&mut reply, home, &sent, &mut |author| reader.withholds(author));
    }
    if operation == Some(SEARCH_ISSUES) && (strips || only_trusted(policy)) {
        let items = reply.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
        for item in items.filter(|item| item.get("text_matches").is_some()) {
            prose::confine_matches(item);
            is_changed = true;
        }
    }
    Ok(if is_changed || reader.reading.withheld > 0 { reply.to_string().into() } else { body })
}

#[derive(serde::Deserialize)]
struct Identified {
    id: u64,
}

/// Whether the reply can hold what people wrote in issues, reviews, comments or releases.
fn has_prose(operation: Option<Operation>) -> bool {
    let Some(path) = operation.and_then(Operation::path) else { return true };
    [
        "issues",
        "pulls",
        "comments",
        "releases",
        "events",
        "notifications",
        "discussions",
        "stacks",
        "items",
        "runs",
    ]
    .iter()
    .any(|word| path.contains(word))
}

/// The address still works through the sandbox, which adds the real token if the rules allow.
fn without_token(address: &str) -> Option<String> {
    let (start, query) = address.split_once('?')?;
    let kept: Vec<&str> = query.split('&').filter(|pair| !pair.starts_with("token=")).collect();
    Some(if kept.is_empty() { start.to_owned() } else { format!("{start}?{}", kept.join("&")) })
}

const FILES: [&str; 4] =
    ["repos/get-content", "repos/get-readme", "repos/get-readme-in-directory", "licenses/get-for-repo"];
const ROOT: Operation = Operation::named("meta/root");
const GET_ISSUE: Operation = Operation::named("issues/get");
const CREATE_ISSUE: Operation = Operation::named("issues/create");
const CREATE_PULL: Operation = Operation::named("pulls/create");
const SEARCH_ISSUES: Operation = Operation::named("search/issues-and-pull-requests");
const ADD_SUB_ISSUE: Operation = Operation::named("issues/add-sub-issue");
