//! `sandbox policy explain`: the proxy's own reader and judge, with no network.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Response, Uri, header};
use sandbox_common::text::visible;
use sandbox_github::{Api, HostKind, Hosts, Lookup, Service, Session};
use sandbox_policies::call::{Body, Call, Fact, Facts, Need, Reason, Refusal, RepositoryId, Request};
use sandbox_policies::judge::{Approval, HostRequest, HostVerdict, Stop, Verdict, judge, judge_host, screen};
use sandbox_policies::{Choice, HostRule, InForce, Live, Rule, RuleMatch};
use serde::Serialize;

use super::PolicyArgs;
use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    request: Typed,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// A request as people type it.
#[derive(clap::Args)]
pub struct Typed {
    /// GET, POST and so on
    pub method: String,
    /// A whole address, or a path of the REST API
    pub url: String,
    /// The request's JSON body, or @FILE. A verdict can depend on it
    #[arg(long, short = 'd', visible_alias = "data", value_name = "JSON")]
    pub body: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Explanation {
    /// `allow`, `ask`, `refuse`, or `depends`.
    pub verdict: &'static str,
    pub reason: Option<&'static str>,
    /// `policy` or `ceiling`.
    refused_by: Option<&'static str>,
    operation: Option<String>,
    repository: Option<String>,
    pub rule: Option<String>,
    /// Where the rule stands.
    line: Option<String>,
    approval: Option<&'static str>,
    pub message: Option<String>,
    /// The flag of `sandbox run` that would admit the call.
    flag: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let live = args.policy.read()?;
    let agent = args.policy.choose_agent(&live)?;
    super::flags::warn_of_gaps(&live, &agent);
    let mut explanation = args.request.explain(&live, &agent)?;
    explanation.flag = explanation.flag.map(|flag| args.policy.before_flags(&live, &agent) + &flag);

    let mut out = args.listing.destination.open()?;
    if args.listing.json {
        output::json_line(&mut out, &explanation)?;
    } else {
        for (name, value) in serde_json::to_value(&explanation)?.as_object().into_iter().flatten() {
            if let Some(value) = value.as_str() {
                writeln!(out, "{name:10}  {}", visible(value))?;
            }
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Typed {
    /// The verdict of the agent's policy and the ceilings.
    pub fn explain(&self, live: &Live, agent: &str) -> anyhow::Result<Explanation> {
        let policy = live.settled(agent).map_err(|why| anyhow!(why))?;
        let session = Session::new(Hosts::new(live.starting().settings.host.as_deref()));
        let (request, port) = self.request(session.hosts())?;
        let mut explanation = match session.hosts().classify(&request.host) {
            HostKind::Other => of_host(&policy, request, port, true),
            HostKind::Packages | HostKind::Containers if port == 443 => {
                of_host(&policy, request, port, false)
            }
            _ if port != 443 => {
                refused(Refusal::new(Reason::Host, "GitHub is reached only over HTTPS, on port 443."))
            }
            _ => of_request(&session, &policy, request)?,
        };
        let is_ceiling = |reason| reason == Reason::Ceiling.as_str();
        explanation.refused_by =
            explanation.reason.map(|it| if is_ceiling(it) { "ceiling" } else { "policy" });
        Ok(explanation)
    }

    fn request(&self, hosts: &Hosts) -> anyhow::Result<(Request, u16)> {
        let mut method: Method = self.method.to_ascii_uppercase().parse().context("not an HTTP method")?;
        let typed = self.url.trim();
        let mut url = match typed.split('/').next().unwrap_or_default() {
            _ if typed.contains("://") => typed.to_owned(),
            first if first.contains('.') => format!("https://{typed}"),
            _ => hosts.url(Service::Api, &format!("/{}", typed.trim_start_matches('/'))),
        };
        // Nobody can type a pack. The request that opens a push needs the same rule.
        if let (Some(repository), None) = (url.strip_suffix("/git-receive-pack"), &self.body) {
            (method, url) = (Method::GET, format!("{repository}/info/refs?service=git-receive-pack"));
        }
        let url: Uri =
            url.replace(' ', "%20").parse().with_context(|| format!("{typed:?} is not an address"))?;
        let body = match self.body.as_deref().map(|body| (body.strip_prefix('@'), body)) {
            None => Body::Empty,
            Some((None, text)) => Body::Bytes(text.to_owned().into()),
            Some((Some(file), _)) => {
                Body::Bytes(std::fs::read(file).with_context(|| format!("cannot read {file}"))?.into())
            }
        };
        let json = (header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
        let request = Request {
            method,
            host: url.host().context("the address has no host")?.trim_end_matches('.').to_ascii_lowercase(),
            path_and_query: url
                .path_and_query()
                .cloned()
                .unwrap_or(http::uri::PathAndQuery::from_static("/")),
            headers: HeaderMap::from_iter(self.body.is_some().then_some(json)),
            body,
        };
        Ok((request, url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 })))
    }
}

fn of_host(policy: &InForce, request: Request, port: u16, may_tunnel: bool) -> Explanation {
    let allowed = |rule: &HostRule| Explanation {
        verdict: "allow",
        rule: Some(rule.text.to_string()),
        ..Explanation::default()
    };
    if let Some(rule) = policy.host_rule(&request.host, port).filter(|_| may_tunnel) {
        return allowed(rule);
    }
    let has_body = request.body.length() > 0;
    let request = HostRequest { has_body, ..HostRequest::plain(&request.host, port, request.method) };
    match judge_host(policy, request, |_| Vec::new(), None) {
        HostVerdict::Refuse(refusal) => refused(refusal),
        HostVerdict::Ask(_) => {
            Explanation { verdict: "ask", rule: Some("unlisted_hosts".into()), ..Explanation::default() }
        }
        HostVerdict::Permit(permit) => allowed(&permit.into_parts().1),
    }
}

fn of_request(session: &Session, policy: &InForce, request: Request) -> anyhow::Result<Explanation> {
    let parsed = match session.read(policy, request) {
        Ok(parsed) => parsed,
        Err(unread) => {
            let (operation, repository) =
                (unread.operation.map(|it| it.to_string()), unread.repository.map(|it| it.to_string()));
            return Ok(Explanation { operation, repository, ..refused(unread.refusal) });
        }
    };
    let (mut facts, so_far) = (Facts::default(), parsed.call().cloned());
    // Offline, a name is taken to be the repository's present one.
    if let Some(Err(Stop::Need(needs))) = so_far.as_ref().map(|call| screen(policy, call, &facts)) {
        for need in needs {
            if let Need::Repository(RepositoryId::Alias(name)) = &need {
                facts.insert(need.clone(), Fact::Repository(name.clone()));
            }
        }
    }
    let api = Api { hosts: session.hosts(), lookup: &Offline };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (call, prepared) = match (runtime.block_on(session.prepare(policy, parsed, &mut facts, api)), so_far)
    {
        (Ok(prepared), _) => (prepared.call().clone(), Ok(())),
        (Err(unread), Some(call)) => (Arc::new(call), Err(unread.refusal)),
        (Err(unread), None) if unread.refusal.reason == Reason::FactUnavailable => {
            return Ok(depends("the objects that the document names by id".into()));
        }
        (Err(unread), None) => return Ok(refused(unread.refusal)),
    };

    let mut explanation = match (prepared, judge(policy, &call, &facts, None)) {
        (Err(refusal), _) if refusal.reason != Reason::FactUnavailable => refused(refusal),
        (_, Verdict::Refuse(refusal)) => refused(refusal),
        (Err(_), _) => depends("the objects that the request refers to".into()),
        (_, Verdict::Need(needs)) => depends(needs.iter().map(question).collect::<Vec<_>>().join(", and ")),
        (_, Verdict::Ask(ask)) => {
            let message =
                ask.alerts.into_iter().map(|alert| alert.message).reduce(|all, next| all + " " + &next);
            Explanation { verdict: "ask", approval: Some(ask.mode.word()), message, ..Explanation::default() }
        }
        (_, Verdict::Permit(_)) => Explanation { verdict: "allow", ..Explanation::default() },
    };
    if explanation.reason.is_none() {
        match judge(policy, &call, &facts, Some(&Approval::DryRun)) {
            Verdict::Permit(permit) if permit.rule().is_none() => {
                explanation.rule = Some(permit.admitted_by().into())
            }
            Verdict::Permit(permit) => explanation.cite(permit.rule()),
            _ => explanation.cite(admitting_rule(policy, &call, &facts).as_ref()),
        }
    }
    let operations: Vec<_> =
        call.actions.iter().filter_map(|action| Some(action.operation?.name())).collect();
    explanation.operation = Some(operations.join(", ")).filter(|names| !names.is_empty());
    explanation.repository = call.repository(&facts).map(ToString::to_string);
    Ok(explanation)
}

/// The rule for a call whose guardrails cannot be judged yet.
fn admitting_rule(policy: &InForce, call: &Call, facts: &Facts) -> Option<Rule> {
    let (method, path) = (&call.request.method, call.path.as_deref());
    match policy.current.rules.decide(method, path, call.operation(), call.repository(facts)) {
        RuleMatch::Admit(rule) => Some(rule),
        RuleMatch::Deny(_) | RuleMatch::NoRule => None,
    }
}

impl Explanation {
    fn cite(&mut self, rule: Option<&Rule>) {
        (self.rule, self.line) = rule.map(|rule| (rule.text().to_owned(), rule.origin().to_string())).unzip();
    }
}

fn refused(Refusal { reason, message, rule, flag, .. }: Refusal) -> Explanation {
    let (reason, message) = (Some(reason.as_str()), Some(message));
    let mut explanation = Explanation { verdict: "refuse", reason, message, flag, ..Explanation::default() };
    explanation.cite(rule.as_ref());
    explanation
}

fn depends(questions: String) -> Explanation {
    let message = Some(format!("Nothing refuses it so far. The sandbox would ask GitHub about {questions}."));
    Explanation { verdict: "depends", message, ..Explanation::default() }
}

fn question(need: &Need) -> String {
    match need {
        Need::Repository(_) => "the repository behind the id".into(),
        Need::PullRequest(_, number) => format!("the branches of pull request {number}"),
        Need::Commit(_, revision) => format!("the commit that {revision} names"),
        Need::Visibility(repository) => format!("who can read {repository}"),
        Need::Issue(..) => "the issue behind the id".into(),
        Need::History(_) => "the commits and files that the ref would gain".into(),
    }
}

struct Offline;

impl Lookup for Offline {
    fn send(&self, _: sandbox_github::ReadOnly) -> BoxFuture<'_, Result<Response<Bytes>, Refusal>> {
        Box::pin(async {
            Err(Refusal::new(Reason::FactUnavailable, "`policy explain` asks GitHub nothing."))
        })
    }
}
