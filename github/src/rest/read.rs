//! Makes a request canonical, and finds its actions.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method};
use sandbox_policies::call::{
    Action, Body, Call, Effect, Finding, Place, Protocol, Reason, Refusal, RepositoryId, Request,
};
use sandbox_policies::{InForce, Operation};
use serde_json::Value;
use url::form_urlencoded;

use super::reply;
use super::write::{DELETE_FILE, FILE, Write};
use crate::base::context::Context;
use crate::base::encoding::expect_filter;
use crate::base::framing::{Framing, Unread};
use crate::base::hosts::Service;
use crate::base::path::{self, Path};
use crate::base::{json, scan};
use crate::operation::input::Input;
use crate::operation::{effects, search};

pub(crate) fn is_graphql(service: Service, path: &str) -> bool {
    service == Service::Graphql
        || matches!(service, Service::Api | Service::Uploads) && path::resembles_graphql(path)
}

/// The call and, if it writes, what is left to be done before it can be judged.
pub(crate) fn read(
    context: &Context,
    policy: &InForce,
    service: Service,
    raw_path: &str,
    request: Request,
) -> Result<(Call, Option<Write>), Box<Unread>> {
    let mut reader = Reader {
        context,
        policy,
        request,
        operation: None,
        place: Place::Account,
        input: Input::default(),
        secrets: Vec::new(),
        in_file: Vec::new(),
    };
    match reader.read(service, raw_path) {
        Ok((path, actions)) => {
            let call = Call {
                path: Some(path),
                secrets: reader.secrets,
                ..Call::new(reader.request, Protocol::Rest, actions)
            };
            let write = call.is_write().then_some(Write { input: reader.input, in_file: reader.in_file });
            Ok((call, write))
        }
        Err(refusal) => {
            let repository =
                if let Place::Repository(repository) = reader.place { Some(repository) } else { None };
            Err(Box::new(Unread { refusal, framing: Framing::Json, operation: reader.operation, repository }))
        }
    }
}

struct Reader<'a> {
    context: &'a Context,
    policy: &'a InForce,
    request: Request,
    operation: Option<Operation>,
    place: Place,
    input: Input,
    secrets: Vec<Finding>,
    in_file: Vec<Finding>,
}

impl Reader<'_> {
    /// Makes the request canonical, and gives its path and its actions.
    fn read(&mut self, service: Service, raw_path: &str) -> Result<(String, Vec<Action>), Refusal> {
        // Here a last slash counts: `heads/agent/` does not match `heads/agents`.
        let stem = ["/", "%2F", "%2f"].iter().find_map(|slash| raw_path.strip_suffix(slash));
        let stem = stem.filter(|stem| stem.contains("/git/matching-refs/"));
        let mut path = Path::parse(stem.unwrap_or(raw_path))?;
        let is_read = matches!(self.request.method, Method::GET | Method::HEAD);
        self.place = place_of(path.segments())?;
        let mut reached = Vec::new();
        if let Some((route, segments)) = path.route(self.request.method.as_str())? {
            self.operation = Some(route.operation);
            // Most calls are reads of one repository, which need no parameter.
            if !is_read || self.place == Place::Account || segments.contains(&"compare") {
                let value = |it: sandbox_policies::Parameter| {
                    (it.name.to_owned(), segments[it.segments].join("/").into())
                };
                self.input.parameters = route.parameters().map(value).collect();
                reached = self.locate()?;
            }
        }
        if (service == Service::Uploads) != (self.operation == Some(UPLOAD)) {
            return Err(Refusal::new(
                Reason::NoRule,
                "Release assets, and nothing else, go to the upload host.",
            ));
        }
        if !reply::is_verbatim(self.operation, &self.request.headers) {
            expect_filter(&mut self.request.headers);
        }

        let mut query = self.request.path_and_query.query().map(str::to_owned);
        let mut actions =
            if is_read { vec![self.read_only(&path, &mut query)?] } else { self.write(&mut query)? };
        actions[0].effects.extend(reached.into_iter().map(Effect::Reach));

        let canonical = path.to_string();
        let slash = if stem.is_some() && self.operation == Some(MATCHING_REFS) { "/" } else { "" };
        if canonical != raw_path || query.as_deref() != self.request.path_and_query.query() {
            let full = self.request.path_and_query.path();
            let target = format!(
                "{}{canonical}{slash}{}",
                &full[..full.len() - raw_path.len()],
                query.map(|it| format!("?{it}")).unwrap_or_default()
            );
            self.request.path_and_query =
                target.try_into().map_err(|_| Refusal::malformed("The URL is too long."))?;
        }
        Ok((canonical, actions))
    }

    /// Finds a repository that the parameters name elsewhere than at the path's start, and any further ones.
    fn locate(&mut self) -> Result<Vec<Place>, Refusal> {
        match &self.place {
            Place::Account => {
                let id = |name| self.input.parameter(name)?.parse().ok();
                if let Some((owner, name)) = self.input.parameter("owner").zip(self.input.parameter("repo")) {
                    self.place = Place::Repository(effects::repository(owner, name)?);
                } else if let Some(thread) = id("thread_id") {
                    self.place = Place::Behind(RepositoryId::Thread(thread));
                }
                Ok(Vec::new())
            }
            // A comparison can reach into a fork: `main...owner:branch`, or `main...owner:name:branch`.
            _ => {
                let sides = self.input.parameter("basehead").unwrap_or_default().split("..");
                let fork = |side: &str| match side.trim_start_matches('.').split(':').collect::<Vec<_>>()[..]
                {
                    [owner, _] => {
                        Some(effects::repository(owner, self.input.parameter("repo").unwrap_or_default()))
                    }
                    [owner, name, _, ..] => Some(effects::repository(owner, name)),
                    _ => None,
                };
                sides.filter_map(fork).map(|repository| repository.map(Place::Repository)).collect()
            }
        }
    }

    fn read_only(&mut self, path: &Path, query: &mut Option<String>) -> Result<Action, Refusal> {
        if !matches!(self.request.body.in_memory().map(<[u8]>::trim_ascii), Some(b"" | b"null" | b"{}")) {
            return Err(Refusal::malformed("A read takes no body. Put its parameters in the query."));
        }
        self.request.body = Body::Empty;
        let is_search = path.segments().first().is_some_and(|first| first == "search" || first == "legacy");
        let Some(operation) = self.operation else {
            let place = if is_search { Place::Owner("*".into()) } else { self.place.clone() };
            return Ok(Action::uncatalogued(place));
        };
        let mut action = Action::new(operation, self.place.clone());
        if is_search && self.policy.is_bounded() {
            *query = Some(self.confine_search(&mut action, query.as_deref().unwrap_or_default())?);
        }
        Ok(action)
    }

    fn confine_search(&self, action: &mut Action, query: &str) -> Result<String, Refusal> {
        let name = action.operation.map(Operation::name).unwrap_or_default();
        let key = if name == "search/labels" { "repository_id" } else { "q" };
        let (given, mut others): (Vec<_>, Vec<_>) =
            form_urlencoded::parse(query.as_bytes()).partition(|(other, _)| other == key);
        let ([(_, given)], false) = (&given[..], others.iter().any(|(other, _)| other.contains(['[', ']'])))
        else {
            return Err(Refusal::malformed(format!("A search needs exactly one `{key}` in its query.")));
        };
        let value = match name {
            "search/users" | "search/topics" => given.to_string(),
            "search/labels" => {
                action.place = by_id(given)?;
                given.to_string()
            }
            _ => {
                // GitHub's default syntax for issues is changing, so where it matters the request names one.
                let chosen = others.iter().find(|(key, _)| key == ADVANCED).map(|(_, value)| value);
                let is_advanced = name == "search/issues-and-pull-requests"
                    && chosen.is_none_or(|it| !it.eq_ignore_ascii_case("false"));
                let (constrained, places) = search::constrain(self.policy, given, is_advanced)?;
                if is_advanced && places.len() > 1 && constrained != *given {
                    others.retain(|(key, _)| key != ADVANCED);
                    others.push((ADVANCED.into(), "true".into()));
                }
                action.effects.extend(places.into_iter().map(Effect::Reach));
                constrained
            }
        };
        Ok(form_urlencoded::Serializer::new(String::new())
            .append_pair(key, &value)
            .extend_pairs(others)
            .finish())
    }

    fn write(&mut self, query: &mut Option<String>) -> Result<Vec<Action>, Refusal> {
        let Request { method, headers, body, .. } = &mut self.request;
        let Some(operation) = self.operation else {
            let message = format!(
                "{method} on this path is no operation of GitHub's API that the sandbox knows, so no rule can allow it."
            );
            return Err(Refusal::new(Reason::NoRule, message));
        };
        if headers.get_all(CONTENT_ENCODING).iter().any(|encoding| encoding != "identity") {
            return Err(Refusal::malformed(
                "A compressed body cannot be checked. Send it without Content-Encoding.",
            ));
        }
        self.input.query =
            form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes()).into_owned().collect();
        // Many HTTP libraries give a DELETE no body. All that this one takes is text.
        let is_plain = |(key, _): &(String, _)| ["path", "message", "sha", "branch"].contains(&key.as_str());
        if operation == DELETE_FILE && body.length() == 0 && self.input.query.iter().all(is_plain) {
            *body = Body::from(&self.input.query.drain(..).collect::<Value>());
            *query = None;
        }
        let scanner = &self.context.scanner;
        match body.in_memory().filter(|_| !matches!(operation, UPLOAD | RAW_MARKDOWN)) {
            None => self.secrets = scan::scan_upload(scanner, body)?,
            Some([]) => {}
            Some(bytes) => {
                self.input.body = json::parse(bytes)?;
                // Under a form's type, the same bytes could be read as other parameters.
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                self.secrets = scan::scan_json(scanner, &self.input.body);
                if let Some(file) = scan::file_content(operation, &self.input.body)? {
                    self.in_file = scanner.scan(&file, FILE);
                }
            }
        }
        effects::of_write(operation, self.place.clone(), &self.input)
    }
}

fn place_of(segments: &[String]) -> Result<Place, Refusal> {
    match segments {
        [first, owner, name, ..] if first == "repos" => {
            effects::repository(owner, name).map(Place::Repository)
        }
        [first, id, ..] if first == "repositories" => by_id(id),
        [first, _, ..] if first.to_lowercase().starts_with("repos") => {
            Err(Refusal::malformed("The path of a repository starts with /repos/OWNER/NAME."))
        }
        _ => Ok(Place::Account),
    }
}

fn by_id(id: &str) -> Result<Place, Refusal> {
    let number = id.parse::<u64>().ok().filter(|number| number.to_string() == id);
    number
        .map(|number| Place::Behind(RepositoryId::Number(number)))
        .ok_or_else(|| Refusal::malformed("A repository's id is a plain number."))
}

const UPLOAD: Operation = Operation::named("repos/upload-release-asset");
const MATCHING_REFS: Operation = Operation::named("git/list-matching-refs");
const RAW_MARKDOWN: Operation = Operation::named("markdown/render-raw");
const ADVANCED: &str = "advanced_search";
