//! The signed URLs that GitHub has handed out in this run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HeaderName, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, RANGE,
    USER_AGENT,
};
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Uri};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use sandbox_common::secrets::Scanner;
use sandbox_policies::call::{Action, Body, Call, Protocol, Reason, Refusal, Request};
use sandbox_policies::judge::Permit;

use super::{head, scan};

/// The most recent URLs, by host and then by decoded path and query: clients encode them afresh.
#[derive(Default)]
pub(crate) struct SignedUrls(RwLock<Table>);

#[derive(Default)]
struct Table {
    hosts: HashSet<String>,
    grants: HashMap<Key, Arc<Grant>>,
    oldest_first: VecDeque<Key>,
}

/// A URL, and the method that it is good for.
type Key = Arc<(Method, String, Vec<u8>)>;

/// What a signed URL is for.
pub(crate) enum Transfer {
    Download,
    /// An attachment of an issue, which is not signed, and which in a private repository takes the token.
    Attachment,
    /// The upload of the LFS object with this SHA-256.
    Upload(String),
    /// Telling GitHub that an upload is complete.
    Verify,
}

struct Grant {
    host: String,
    target: PathAndQuery,
    transfer: Transfer,
    /// What GitHub said to send along, and the agent does not see.
    headers: HeaderMap,
    /// The call that earned the URL is judged again at each use, since rules are live.
    actions: Vec<Action>,
    path: Option<String>,
}

impl SignedUrls {
    pub(crate) fn expects_host(&self, name: &str) -> bool {
        self.0.read().hosts.contains(name)
    }

    pub(crate) fn recognises(&self, request: &Request) -> bool {
        self.find(request).is_some()
    }

    /// Notes a URL from the reply to a permitted call. With `known_as`, the agent asks for it at that address.
    pub(crate) fn admit(
        &self,
        permit: &Permit,
        url: &str,
        known_as: Option<&str>,
        transfer: Transfer,
        mut headers: HeaderMap,
    ) {
        let (Some((host, target)), Some(asked)) = (split(url), split(known_as.unwrap_or(url))) else {
            return;
        };
        let method = match transfer {
            Transfer::Download | Transfer::Attachment => Method::GET,
            Transfer::Upload(_) => Method::PUT,
            Transfer::Verify => Method::POST,
        };
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        let call = permit.call();
        let actions =
            call.actions.iter().map(|action| Action { is_write: false, ..action.clone() }).collect();
        let key = key(method, &asked.0, &asked.1);
        let grant = Grant { host, target, transfer, headers, actions, path: call.path.clone() };

        let table = &mut *self.0.write();
        table.hosts.insert(key.1.clone());
        if table.grants.insert(key.clone(), Arc::new(grant)).is_none() {
            table.oldest_first.push_back(key);
        }
        if table.oldest_first.len() > REMEMBERED
            && let Some(oldest) = table.oldest_first.pop_front()
        {
            table.grants.remove(&oldest);
        }
    }

    fn find(&self, request: &Request) -> Option<Arc<Grant>> {
        let table = self.0.read();
        table.hosts.get(&request.host)?;
        let method = if request.method == Method::HEAD { Method::GET } else { request.method.clone() };
        table.grants.get(&key(method, &request.host, &request.path_and_query)).cloned()
    }
}

/// Reads a request for a signed URL. What is sent is the URL as GitHub gave it.
pub(crate) fn read(signed: &SignedUrls, scanner: &Scanner, mut request: Request) -> Result<Call, Refusal> {
    let forgotten = || Refusal::new(Reason::Host, "This signed URL is too old. Ask GitHub for it again.");
    let grant = signed.find(&request).ok_or_else(forgotten)?;
    let secrets = match &grant.transfer {
        Transfer::Download | Transfer::Attachment => {
            request.body = Body::Empty;
            Vec::new()
        }
        Transfer::Upload(oid) if hex::encode(request.body.sha256()) != *oid => {
            return Err(Refusal::malformed(
                "The upload is not the LFS object that the batch call announced.",
            ));
        }
        Transfer::Upload(_) | Transfer::Verify => scan::scan_upload(scanner, &request.body)?,
    };
    // A storage service takes orders from headers that the signature does not cover.
    let passed = request.headers.iter().filter(|(name, _)| PASSED.contains(name));
    request.headers = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
    let protocol =
        if matches!(grant.transfer, Transfer::Attachment) { Protocol::Web } else { Protocol::Signed };
    let mut call =
        Call { path: grant.path.clone(), secrets, ..Call::new(request, protocol, grant.actions.clone()) };
    head::scan_headers(scanner, &call.request, &mut call.secrets);
    call.request.headers.extend(grant.headers.clone());
    (call.request.host, call.request.path_and_query) = (grant.host.clone(), grant.target.clone());
    Ok(call)
}

/// Only HTTPS on its usual port can be used.
fn split(url: &str) -> Option<(String, PathAndQuery)> {
    let url = url
        .parse::<Uri>()
        .ok()
        .filter(|url| url.scheme_str() == Some("https") && url.port_u16().unwrap_or(443) == 443)?;
    Some((url.host()?.to_ascii_lowercase(), url.path_and_query()?.clone()))
}

fn key(method: Method, host: &str, target: &PathAndQuery) -> Key {
    Arc::new((method, host.to_owned(), percent_decode_str(target.as_str()).collect()))
}

const REMEMBERED: usize = 4096;
const PASSED: [HeaderName; 8] =
    [ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, RANGE, USER_AGENT];
