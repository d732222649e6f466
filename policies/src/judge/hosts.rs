//! Requests to hosts that an agent may only read.

use std::sync::Arc;

use http::header::{self, HeaderName};
use http::uri::PathAndQuery;
use http::{HeaderMap, Method};

use super::Approval;
use crate::call::{Finding, Reason, Refusal};
use crate::{Agent, HostRule, InForce, Secrets, UnlistedHosts, host_entry};

/// A request to a host that is not GitHub's, and for which the agent has neither a tunnel nor a key.
#[derive(Clone, Debug)]
pub struct HostRequest {
    /// In lower case.
    pub host: Arc<str>,
    pub port: u16,
    pub is_tls: bool,
    pub method: Method,
    pub path_and_query: PathAndQuery,
    pub headers: HeaderMap,
    pub has_body: bool,
}

impl HostRequest {
    /// A request of which no more than this is known.
    pub fn plain(host: &str, port: u16, method: Method) -> Self {
        Self {
            host: host.into(),
            port,
            is_tls: port != 80,
            method,
            path_and_query: PathAndQuery::from_static("/"),
            headers: HeaderMap::new(),
            has_body: false,
        }
    }
}

/// The judge's answer to a [`HostRequest`].
#[derive(Debug)]
pub enum HostVerdict {
    Refuse(Refusal),
    /// It is a plain read, but a person must first allow the host.
    Ask(Box<HostRequest>),
    Permit(HostPermit),
}

/// Leave to send one read, with no body and no credential. Only the judge can make one.
#[derive(Debug)]
pub struct HostPermit {
    request: HostRequest,
    rule: HostRule,
}

impl HostPermit {
    /// The request to send, and the entry that admits it.
    pub fn into_parts(self) -> (HostRequest, HostRule) {
        (self.request, self.rule)
    }
}

/// Judges a request. `scan` finds the secrets in what is left of it, which is all that would be sent.
pub fn judge_host(
    policy: &InForce,
    mut request: HostRequest,
    scan: impl FnOnce(&HostRequest) -> Vec<Finding>,
    approval: Option<&Approval>,
) -> HostVerdict {
    if let Some(refusal) = policy.refuses_console(&request.host, request.port) {
        return HostVerdict::Refuse(refusal);
    }
    let standings = policy.agents().map(|agent| (agent, Standing::of(agent, &request)));
    let (strictest, standing) = standings
        .min_by_key(|(_, standing)| standing.rank())
        .unwrap_or((&policy.current, Standing::Unlisted));
    let entry = || host_entry(&request.host, request.port);
    let is_read = matches!(request.method, Method::GET | Method::HEAD)
        && !request.has_body
        && !request.headers.contains_key(header::UPGRADE);
    let refuse = |message: String| Refusal::new(Reason::Host, message);
    let rule = match (standing, is_read) {
        (Standing::Listed(rule), true) => Some(rule.clone()),
        (Standing::MayAsk, true) => None,
        // No flag is offered: a tunnel would let the agent publish, which is what read-only is there to stop.
        (Standing::Listed(_), false) => {
            let message =
                format!("{} is read-only: it takes GET and HEAD, with no body or upgrade.", entry());
            return HostVerdict::Refuse(policy.refuses_tunnel(&request.host, request.port, refuse(message)));
        }
        (Standing::Unlisted | Standing::MayAsk, _) => {
            let refusal = refuse(format!("{} is not among this agent's hosts.", entry()));
            let flag = if is_read { "--read-host" } else { "--host" };
            return HostVerdict::Refuse(strictest.refuses(refusal.with_flag(flag, entry())));
        }
    };

    let given = std::mem::take(&mut request.headers);
    for name in &PASSED_HEADERS {
        request.headers.extend(given.get(name).map(|value| (name.clone(), value.clone())));
    }
    let blocker = policy.agents().find(|agent| agent.secrets == Secrets::Block);
    if let Some(Finding { kind, place, .. }) =
        scan(&request).iter().find(|finding| blocker.is_some() || finding.is_real_credential)
    {
        let message = format!("This would send {kind} to {}, in {place}. Take it out.", request.host);
        return HostVerdict::Refuse(
            blocker.unwrap_or(&policy.current).refuses(Refusal::new(Reason::Secret, message)),
        );
    }

    let rule = match (rule, approval) {
        (Some(rule), _) => rule,
        // Without a certificate to check, the name's owner could point it at a service on this machine.
        // Nor does an answer lift what a wildcard withholds in another version.
        (None, Some(_)) => {
            let is_wildcard =
                |agent| matches!(Standing::of(agent, &request), Standing::Listed(rule) if !rule.is_exact);
            HostRule {
                text: "unlisted_hosts".into(),
                is_exact: request.is_tls && !policy.agents().any(is_wildcard),
            }
        }
        (None, None) => return HostVerdict::Ask(Box::new(request)),
    };
    HostVerdict::Permit(HostPermit { request, rule })
}

/// What one version of the policy says of a host.
enum Standing<'a> {
    Unlisted,
    MayAsk,
    Listed(&'a HostRule),
}

impl<'a> Standing<'a> {
    fn of(agent: &'a Agent, HostRequest { host, port, path_and_query, .. }: &HostRequest) -> Self {
        match agent.read_hosts.find(host, *port).or_else(|| agent.host_rule(host, *port)) {
            Some(rule) if rule.is_exact => Self::Listed(rule),
            _ if agent.is_quiet(host, path_and_query.path()) => Self::Unlisted,
            Some(rule) => Self::Listed(rule),
            None if agent.unlisted_hosts == UnlistedHosts::Ask => Self::MayAsk,
            None => Self::Unlisted,
        }
    }

    /// The lower, the less it admits.
    fn rank(&self) -> u8 {
        match self {
            Self::Unlisted => 0,
            Self::MayAsk => 1,
            Self::Listed(rule) => 2 + u8::from(rule.is_exact),
        }
    }
}

/// Any other header could name an account, or ask for another method than the one that was judged.
static PASSED_HEADERS: [HeaderName; 12] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CACHE_CONTROL,
    header::IF_MATCH,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::IF_RANGE,
    header::IF_UNMODIFIED_SINCE,
    header::PRAGMA,
    header::RANGE,
    header::USER_AGENT,
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    fn agent(settings: &str) -> Arc<Agent> {
        let policy = Policy::parse("p", format!("[agents.a]\n{settings}"), &Default::default()).unwrap();
        policy.agents["a"].clone()
    }

    fn verdict(policy: &InForce, method: Method, host: &str, port: u16) -> String {
        let request = HostRequest::plain(host, port, method);
        match judge_host(policy, request, |_| Vec::new(), None) {
            HostVerdict::Refuse(refusal) => refusal.flag.unwrap_or("refuse".into()),
            HostVerdict::Ask(_) => "ask".into(),
            HostVerdict::Permit(permit) => permit.rule.text.to_string(),
        }
    }

    #[test]
    fn a_refusal_offers_the_narrowest_flag() {
        let policy = InForce::only(agent("read_hosts = ['a.test', '*']"));
        assert_eq!(verdict(&policy, Method::GET, "a.test", 443), "a.test");
        assert_eq!(verdict(&policy, Method::HEAD, "b.test", 80), "*");
        assert_eq!(verdict(&policy, Method::PUT, "a.test", 443), "refuse");
        assert_eq!(verdict(&policy, Method::GET, "b.test", 81), "--read-host b.test:81");
        assert_eq!(verdict(&policy, Method::PUT, "b.test", 81), "--host b.test:81");
    }

    #[test]
    fn an_answer_does_not_lead_past_a_wildcard_into_the_private_network() {
        let is_exact = |other| {
            let policy =
                InForce { starting: Some(agent(other)), ..InForce::only(agent("unlisted_hosts = 'ask'")) };
            let request = HostRequest::plain("wiki.test", 443, Method::GET);
            let verdict =
                judge_host(&policy, request, |_| Vec::new(), Some(&Approval::Person(String::new())));
            matches!(verdict, HostVerdict::Permit(permit) if permit.rule.is_exact)
        };
        assert!(is_exact("unlisted_hosts = 'ask'"));
        assert!(!is_exact("read_hosts = ['*']"));
    }

    #[test]
    fn an_exposed_policy_gains_a_host_only_by_asking() {
        let widened = |at_start| InForce {
            starting: Some(agent(at_start)),
            ..InForce::only(agent("read_hosts = ['a.test']"))
        };
        assert_eq!(verdict(&widened(""), Method::GET, "a.test", 443), "--read-host a.test");
        assert_eq!(verdict(&widened("unlisted_hosts = 'ask'"), Method::GET, "a.test", 443), "ask");
    }
}
