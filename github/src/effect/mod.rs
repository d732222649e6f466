//! What a write would do, in the terms of the person who is asked about it.

mod lines;
mod phrase;
mod push;
mod rest;

use sandbox_common::text::shorten;
use sandbox_policies::call::{Call, Fact, Facts, Need, Protocol, Refusal};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Api, Session, graphql};
use lines::Lines;

/// How a line of the details starts if it stands for a part of the write that they leave out.
pub const NOT_SHOWN: &str = "NOT SHOWN";

/// A write, described. It holds no secret, but is the agent's text and has yet to be made visible.
#[derive(Debug)]
pub struct Description {
    /// The effect in one line: `Close acme/app#42, "Crash on start"`.
    pub title: String,
    /// The full URL.
    pub url: String,
    /// The rest: a comment's text, a file's diff, a push's commits.
    pub details: Vec<String>,
    /// The parameters and the body, as one object.
    pub input: Value,
    /// What it says of GitHub's state. An approval holds only while this is still so.
    pub facts: Vec<String>,
    /// Why a look-up failed, if one did. `facts` then lacks what it would have found.
    pub failure: Option<Refusal>,
}

/// A description in the making.
struct Draft<'a> {
    session: &'a Session,
    call: &'a Call,
    facts: &'a Facts,
    api: Api<'a>,
    details: Lines<'a>,
    shown_facts: Vec<String>,
    lookups_left: u32,
    failure: Option<Refusal>,
}

impl Session {
    /// Describes a write. A title or earlier contents that cannot be looked up are left out.
    pub async fn describe(&self, call: &Call, facts: &Facts, api: Api<'_>) -> Description {
        let mut shown_facts: Vec<_> = facts.iter().filter_map(stated).collect();
        shown_facts.sort();
        let mut details = Lines::new(&self.scanner);
        shown_facts.iter().for_each(|fact| details.push(fact));

        let mut draft = Draft {
            session: self,
            call,
            facts,
            api,
            details,
            shown_facts,
            lookups_left: MOST_LOOKUPS,
            failure: None,
        };
        let (title, input) = match call.protocol {
            Protocol::Git => draft.push().await,
            Protocol::Graphql => draft.mutations().await,
            _ => draft.rest().await,
        };
        let url = format!("https://{}{}", call.request.host, call.request.path_and_query);
        Description {
            title: self.scanner.redact(&title).into_owned(),
            url: shorten(&self.scanner.redact(&url), LONGEST_URL).into_owned(),
            details: draft.details.finish(),
            input: lines::abridge(&self.scanner, &input),
            facts: draft.shown_facts,
            failure: draft.failure,
        }
    }
}

/// A digest that is the same for two requests only if they are the same write. git packs the same
/// commits differently each time, so a push counts by its ref commands, which name every object.
pub fn fingerprint(call: &Call, body_sha256: Option<[u8; 32]>) -> [u8; 32] {
    let request = &call.request;
    let body = push::commands(call).unwrap_or_else(|| body_sha256.map(hex::encode).unwrap_or_default());
    Sha256::digest(format!("{} {}{}\n{body}", request.method, request.host, request.path_and_query)).into()
}

impl Draft<'_> {
    /// A GraphQL document is shown as the REST writes that it equals.
    async fn mutations(&mut self) -> (String, Value) {
        let writes = graphql::equivalents(self.call);
        let (mut titles, mut inputs) = (Vec::new(), Vec::new());
        for (write, number) in writes.iter().zip(1..) {
            self.call = write;
            let heading = self.details.len();
            let (title, input) = self.rest().await;
            if writes.len() > 1 {
                self.details.insert(heading, &format!("{number}. {title}"));
            }
            titles.push(title);
            inputs.push(input);
        }
        let title = shorten(&titles.join("; "), LONGEST_TITLES).into_owned();
        (title, if inputs.len() == 1 { inputs.remove(0) } else { json!({ "writes": inputs }) })
    }

    fn repository(&self) -> Option<String> {
        self.call.repository(self.facts).map(ToString::to_string)
    }

    async fn look_up(&mut self, path: &str) -> Option<Value> {
        self.lookups_left = self.lookups_left.checked_sub(1)?;
        self.api.find(path).await.map_err(|refusal| self.failure = Some(refusal)).ok()?
    }

    /// `acme/app#42`, with its title if that is known.
    fn issue(&mut self, number: impl std::fmt::Display, title: Option<&str>) -> String {
        let name = format!("{}#{number}", self.repository().unwrap_or_default());
        let Some(title) = title else { return name };
        self.shown_facts.push(title.to_owned());
        format!("{name}, {title}")
    }
}

/// A fact that the judge went by, if it tells a person something.
fn stated((need, fact): (&Need, &Fact)) -> Option<String> {
    match (need, fact) {
        (Need::PullRequest(_, number), Fact::PullRequest(pull)) => {
            Some(format!("#{number} merges {} (at {}) into {}", pull.head, pull.head_commit, pull.base))
        }
        (Need::Commit(_, revision), Fact::Commit(commit)) if revision != commit => {
            Some(format!("{revision} is at {commit}"))
        }
        _ => None,
    }
}

const LONGEST_URL: usize = 2000;
const LONGEST_TITLES: usize = 500;
/// One GraphQL document may hold many writes.
const MOST_LOOKUPS: u32 = 10;
