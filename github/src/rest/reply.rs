//! What a REST reply may tell the agent, and what it tells the receipt.

use std::sync::LazyLock;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LINK};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Response};
use memchr::memmem;
use sandbox_policies::call::{Effect, Facts, Place, Refusal, RepositoryId};
use sandbox_policies::judge::Permit;
use sandbox_policies::{HiddenText, InForce, Operation, Repository};
use sandbox_receipts::{Outcome, RefUpdate};
use serde_json::Value;

use super::{confine, hidden, json};
use crate::reply::unreadable;
use crate::{Service, Session};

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
pub(crate) fn notice(session: &Session, permit: &Permit, head: &mut Parts) -> bool {
    if head.status.is_success() {
        follow_link(session, permit, &mut head.headers);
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
fn follow_link(session: &Session, permit: &Permit, headers: &mut HeaderMap) {
    let Some(links) = headers.get(LINK).and_then(|links| links.to_str().ok()) else { return };
    let first = links.split(['<', '?', '>']).nth(1).unwrap_or_default();
    let Some((Service::Api, path)) = session.hosts().locate_url(first) else { return };
    let mut segments = path.split('/').skip(1);
    match (segments.next(), segments.next().and_then(|id| id.parse().ok()), permit.call().actions.first()) {
        (Some("repositories"), Some(id), Some(action)) => {
            if let Place::Repository(repository) = &action.place {
                session.rest.learn(RepositoryId::Number(id), repository);
            }
        }
        // Path rules know these by name only.
        (Some("organizations" | "user"), Some(_), _) => {
            let own = session.hosts().url(Service::Api, permit.call().path.as_deref().unwrap_or(path));
            if let Ok(renamed) = HeaderValue::try_from(links.replace(first, &own)) {
                headers.insert(LINK, renamed);
            }
        }
        _ => {}
    }
}

pub(crate) fn filter(
    session: &Session,
    policy: &InForce,
    permit: &Permit,
    head: &mut Parts,
    mut body: Bytes,
) -> Result<Bytes, Refusal> {
    if head.status == http::StatusCode::PARTIAL_CONTENT {
        return Err(unreadable());
    }
    let operation = permit.operation();
    let crosses = permit.repository().is_none() || operation.is_some_and(confine::crosses);
    if crosses
        && policy.is_bounded()
        && permit.carries_token()
        && head.status.is_success()
        && !body.is_empty()
    {
        let reply = serde_json::from_slice(&body).map_err(|_| unreadable())?;
        if let Some(confined) = confine::confine(reply, &|repository: &Repository| policy.covers(repository))?
        {
            body = confined.to_string().into();
        }
    }
    if let (Some(GET_ISSUE | CREATE_ISSUE), Some(repository)) = (operation, permit.repository())
        && policy.current.rules.names(ADD_SUB_ISSUE)
        && let Ok(Identified { id }) = serde_json::from_slice(&body)
    {
        session.rest.learn(RepositoryId::Issue(id), repository);
    }

    let name = operation.map(Operation::name).unwrap_or_default();
    let strips = policy.agents().any(|agent| agent.hidden_text == HiddenText::Strip)
        && hidden::may_be_in(&body)
        && has_prose(operation);
    let is_alert = name.starts_with("secret-scanning/");
    static TOKEN: LazyLock<memmem::Finder<'_>> = LazyLock::new(|| memmem::Finder::new("token"));
    if strips || is_alert || TOKEN.find(&body).is_some() {
        let edit = |key: &[u8], raw: &[u8]| {
            let text = || serde_json::from_slice::<String>(raw).ok();
            match key {
                b"temp_clone_token" | b"temp_download_token" => (raw.len() > 2).then(String::new),
                b"secret" if is_alert => Some("[removed by the sandbox]".into()),
                b"name" if !name.contains("release") => None,
                b"fragment" if name != "search/issues-and-pull-requests" => None,
                b"title" | b"body" | b"body_text" | b"body_html" | b"name" | b"fragment"
                    if strips && hidden::may_be_in(raw) =>
                {
                    // Text that cannot be decoded cannot be shown to be harmless.
                    text().map_or(Some(String::new()), |text| {
                        Some(hidden::strip(&text).into_owned()).filter(|shown| *shown != text)
                    })
                }
                _ if key.ends_with(b"url") && memmem::find(raw, b"token=").is_some() => {
                    without_token(&text()?)
                }
                _ => None,
            }
        };
        body = json::rewrite_strings(&body, edit).map_or(body, Bytes::from);
    }
    Ok(session.scanner.without_credentials(body))
}

#[derive(serde::Deserialize)]
struct Identified {
    id: u64,
}

/// Whether the reply can hold what people wrote in issues, reviews, comments or releases.
fn has_prose(operation: Option<Operation>) -> bool {
    let Some(path) = operation.and_then(Operation::path) else { return true };
    ["issues", "pulls", "comments", "releases", "events", "notifications", "discussions", "stacks", "items"]
        .iter()
        .any(|word| path.contains(word))
}

/// The address still works through the sandbox, which adds the real token if the rules allow.
fn without_token(address: &str) -> Option<String> {
    let (start, query) = address.split_once('?')?;
    let kept: Vec<&str> = query.split('&').filter(|pair| !pair.starts_with("token=")).collect();
    Some(if kept.is_empty() { start.to_owned() } else { format!("{start}?{}", kept.join("&")) })
}

pub(crate) fn outcome(permit: &Permit, facts: &Facts, response: &Response<Bytes>) -> Outcome {
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let first = |pointers: &[&str]| {
        pointers.iter().find_map(|pointer| reply.pointer(pointer)?.as_str()).map(str::to_owned)
    };
    if !response.status().is_success() {
        let message =
            first(&["/message"]).map(|message| sandbox_common::text::shorten(&message, 500).into_owned());
        return Outcome { error: message, ..Outcome::default() };
    }
    let (old, new) =
        (first(&["/commit/parents/0/sha", "/parents/0/sha"]), first(&["/commit/sha", "/object/sha", "/sha"]));
    let pull = |number| facts.pull_request(permit.repository()?, number).ok();
    let moved = |effect: &Effect| {
        let (name, old, new) = match effect {
            Effect::Point { name, to, .. } => (name.to_string(), None, Some(to.clone())),
            Effect::Delete(name) => (name.to_string(), None, None),
            Effect::Commit { branch: name, .. } | Effect::Bring { name, .. } => {
                (name.to_string(), old.clone(), Some(new.clone()?))
            }
            Effect::Merge { pull: number, .. } => {
                (format!("refs/heads/{}", pull(*number)?.base), None, new.clone())
            }
            Effect::UpdateBranch { pull: number, .. } => pull(*number)
                .map(|it| (format!("refs/heads/{}", it.head), Some(it.head_commit.clone()), None))?,
            _ => return None,
        };
        Some(RefUpdate { name, old, new })
    };
    Outcome {
        url: first(&["/html_url", "/commit/html_url", "/browser_download_url"]),
        number: reply["number"].as_u64(),
        refs: permit.call().actions.iter().flat_map(|action| &action.effects).filter_map(moved).collect(),
        ..Outcome::default()
    }
}

const FILES: [&str; 4] =
    ["repos/get-content", "repos/get-readme", "repos/get-readme-in-directory", "licenses/get-for-repo"];
const GET_ISSUE: Operation = Operation::named("issues/get");
const CREATE_ISSUE: Operation = Operation::named("issues/create");
const ADD_SUB_ISSUE: Operation = Operation::named("issues/add-sub-issue");
