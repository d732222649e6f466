//! One call's way, from top to bottom:
//!
//! identify → parse → judge (look up, ask) → count → record intent → add credential → send → filter reply
//! → record outcome
//!
//! The sandbox and the gateway identify a caller each in its own way. The last five steps are in `forward`.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Response};
use hyper::body::Incoming;
use sandbox_github::{Intake as How, Parsed, Prepared, Unread};
use sandbox_policies::InForce;
use sandbox_policies::call::{self, Facts, Reason, Refusal, Request};
use sandbox_policies::judge::{Verdict, judge};

use crate::caller::{Authorization, Caller};
use crate::dry_run::DryRun;
use crate::forward::Cleared;
use crate::lease::Leases;
use crate::receipt::Receipt;
use crate::write::Write;
use sandbox_approvals::{Awaited, Ruling};
use sandbox_net::Body;
use sandbox_net::budget::Charge;
use sandbox_net::headers::drop_hop_by_hop;
use sandbox_net::intake::{Intake, IntakeError, linger};
use sandbox_net::server::Client;

/// One call on its way.
struct Exchange<'a> {
    caller: &'a Arc<Caller>,
    client: Client,
    token: Result<Arc<Authorization>, String>,
    receipt: Receipt,
    leases: Leases,
}

/// Where judging ends, short of a refusal.
enum Judged {
    Cleared(Cleared),
    /// The write must wait, and then be read and judged afresh.
    Held(Awaited),
}

impl Caller {
    /// Answers a request to one of GitHub's hosts, from which the caller's own credential has been taken.
    pub async fn answer(
        self: &Arc<Self>,
        host: &str,
        mut head: Parts,
        mut body: Incoming,
        client: Client,
    ) -> Response<Body> {
        let target = head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
        let mut exchange = Exchange::begin(self, &head.method, host, &target, client).await;
        exchange.receipt.framing = self.session.framing(host, &head);
        if self.session.is_summary(host, &head) {
            let summary = Box::pin(exchange.summarise()).await;
            return exchange.end(summary).await;
        }
        let received = self.receive_body(self.session.intake(host, &head), &mut body).await;
        linger(body);
        let result = match received {
            Ok((body, _disk)) => {
                drop_hop_by_hop(&mut head.headers);
                let (method, headers) = (head.method, head.headers);
                exchange
                    .run(Request { method, host: host.to_owned(), path_and_query: target, headers, body })
                    .await
            }
            Err(error) => Err(error.of_request()),
        };
        exchange.end(result).await
    }

    /// Answers a request that is here in full.
    pub async fn call(self: &Arc<Self>, request: Request, client: Client) -> Response<Body> {
        let mut exchange =
            Exchange::begin(self, &request.method, &request.host, &request.path_and_query, client).await;
        let result = exchange.run(request).await;
        exchange.end(result).await
    }

    async fn receive_body(
        &self,
        how: How,
        body: &mut Incoming,
    ) -> Result<(call::Body, Option<Charge>), IntakeError> {
        match how {
            _ if hyper::body::Body::is_end_stream(body) => Ok((call::Body::Empty, None)),
            How::Buffer(limit) => {
                Ok((call::Body::Bytes(Intake::new(body, limit)?.into_memory(&self.memory).await?), None))
            }
            How::Spool(limit) => {
                Box::pin(Intake::new(body, limit)?.into_spool(
                    &self.shared.config.spool_folder,
                    &self.memory,
                    &self.disk,
                ))
                .await
            }
        }
    }
}

impl<'a> Exchange<'a> {
    async fn begin(
        caller: &'a Arc<Caller>,
        method: &http::Method,
        host: &str,
        target: &PathAndQuery,
        client: Client,
    ) -> Self {
        // First, so that the scanner knows the token before it sees anything.
        let token = caller.authorization().await;
        let receipt = Receipt::of_request(caller.session.scanner(), method, host, target.as_str());
        Self { caller, client, token, receipt, leases: Leases::none(caller.shared.config.store.clone()) }
    }

    async fn run(&mut self, request: Request) -> Result<Response<Body>, Refusal> {
        let caller = self.caller;
        let policy = caller.policy().await?;
        let mut call = self.parse(&policy, request).await?;
        if call.is_write() {
            return Box::pin(self.write(policy, call)).await;
        }
        if self.dry_run().is_some() {
            call.for_dry_run();
        }
        let (call, facts) = self.prepare(&policy, call).await?;
        // Only `write` knows of approvals and dry runs, so nothing else may be taken for a read.
        match self.judge(policy, call, facts, None).await? {
            Judged::Cleared(cleared) if !cleared.permit.is_write() => self.read(Arc::new(cleared)).await,
            _ => Err(not_a_read()),
        }
    }

    async fn read(&self, cleared: Arc<Cleared>) -> Result<Response<Body>, Refusal> {
        let (caller, permit) = (self.caller, &cleared.permit);
        if let Some(reply) = self.dry_run().and_then(|dry_run| dry_run.simulation.read(&cleared.prepared)) {
            caller.admit(None).await?;
            caller.record(&self.receipt, Some(permit.admitted_by()), Some(200), Some(SIMULATED_READ))?;
            return Ok(reply.map(Body::from));
        }
        if let Some(failure) = self.count(&cleared).await? {
            return Ok(failure.map(Body::from));
        }
        caller.forward_read(cleared, &self.receipt, self.token.as_deref().ok()).await
    }

    async fn write(&mut self, mut policy: Arc<InForce>, mut call: Parsed) -> Result<Response<Body>, Refusal> {
        let (caller, request) = (self.caller, call.request().clone());
        let mut write = Write::open(caller, self.client.clone(), &call, self.receipt.body_sha256);
        let cleared = loop {
            (self.receipt.operation, self.receipt.is_write) = (call.operation(), true);
            if let Some(call) = call.call() {
                self.receipt.describe(caller.session.scanner(), call, &Facts::default());
            }
            caller.admit(None).await?;
            if let Some(shared_reply) = write.join(&self.receipt).await? {
                return Ok(shared_reply.map(Body::from));
            }
            let (prepared, facts) = self.prepare(&policy, call).await?;
            match self.judge(policy.clone(), prepared, facts, Some(&mut write)).await? {
                // A GraphQL mutation can turn out to change nothing.
                Judged::Cleared(cleared) if !cleared.permit.is_write() => {
                    return self.read(Arc::new(cleared)).await;
                }
                Judged::Cleared(cleared) => break Arc::new(cleared),
                Judged::Held(awaited) => {
                    self.leases.release().await;
                    write.wait(awaited, &policy).await?;
                }
            }
            policy = caller.policy().await?;
            call = self.parse(&policy, request.clone()).await?;
        };

        let body = cleared.permit.request().body.clone();
        if body.length() > 0 {
            self.receipt.body_sha256 = Some(offload(body.length(), move || body.sha256()).await?);
        }
        let reply = if let Some(dry_run) = self.dry_run() {
            write.simulate(dry_run, &cleared, &self.receipt).await?
        } else {
            // An App's token may have run out while the write waited.
            self.token = caller.authorization().await;
            if let Some(failure) = self.count(&cleared).await? {
                return Ok(failure.map(Body::from));
            }
            self.leases.require_time_left()?;
            write.spend().await?;
            let approver = write.approver(cleared.permit.approval());
            caller.forward_write(cleared, &self.receipt, self.token.as_deref().ok(), &approver).await?
        };
        write.close(&reply);
        Ok(reply.map(Body::from))
    }

    async fn parse(&mut self, policy: &Arc<InForce>, request: Request) -> Result<Parsed, Refusal> {
        let (caller, policy, length) = (self.caller.clone(), policy.clone(), request.body.length());
        // Reading makes a few copies of a body that is in memory.
        let _copies = self.caller.memory.charge(request.body.in_memory().map_or(0, |_| 3 * length))?;
        // A small compressed body, such as a pack, may be large once it is read.
        let weight = if self.receipt.framing.is_git() && length > 0 { u64::MAX } else { length };
        let read = offload(weight, move || {
            let digest = (length > 0).then(|| request.body.sha256());
            (digest, caller.session.read(&policy, request))
        });
        let (digest, read) = read.await?;
        self.receipt.body_sha256 = digest;
        let parsed = read.map_err(|unread| self.note(*unread))?;
        self.receipt.framing = parsed.framing();
        Ok(parsed)
    }

    async fn prepare(&mut self, policy: &InForce, parsed: Parsed) -> Result<(Prepared, Facts), Refusal> {
        let (session, mut facts) = (&self.caller.session, Facts::default());
        let prepared = session.prepare(policy, parsed, &mut facts, self.caller.api()).await;
        let prepared = prepared.map_err(|unread| self.note(*unread))?;
        self.receipt.describe(session.scanner(), prepared.call(), &facts);
        Ok((prepared, facts))
    }

    fn note(&mut self, Unread { refusal, framing, operation, repository }: Unread) -> Refusal {
        (self.receipt.framing, self.receipt.operation, self.receipt.repository) =
            (framing, operation, repository);
        self.receipt.is_write = operation.is_some_and(|operation| operation.is_write());
        refusal
    }

    /// Judges until nothing is missing. If the policy changes meanwhile, it starts again.
    async fn judge(
        &mut self,
        mut policy: Arc<InForce>,
        prepared: Prepared,
        mut facts: Facts,
        mut write: Option<&mut Write<'_>>,
    ) -> Result<Judged, Refusal> {
        let (caller, call, mut approval) = (self.caller, prepared.call().clone(), None);
        loop {
            // An approval holds for the facts that it was found with, so it serves one judging.
            match judge(&policy, &call, &facts, approval.take().as_ref()) {
                Verdict::Refuse(refusal) => return Err(refusal),
                Verdict::Need(needs) => {
                    for need in needs {
                        let fact = match self
                            .dry_run()
                            .and_then(|dry_run| dry_run.simulation.resolve(&policy, &need))
                        {
                            Some(simulated) => simulated,
                            None => {
                                Box::pin(caller.session.resolve(&policy, &prepared, &need, caller.api()))
                                    .await?
                            }
                        };
                        facts.insert(need, fact);
                    }
                    self.receipt.describe(caller.session.scanner(), &call, &facts);
                }
                Verdict::Ask(ask) => {
                    match Box::pin(write.as_mut().ok_or_else(not_a_read)?.consult(&prepared, &facts, &ask))
                        .await?
                    {
                        Ruling::Cleared(given, _) => approval = Some(given),
                        Ruling::Wait(awaited) => return Ok(Judged::Held(awaited)),
                    }
                }
                Verdict::Permit(permit)
                    if !permit.serialised_on().is_empty()
                        && !self.leases.are_held()
                        && self.dry_run().is_none() =>
                {
                    Box::pin(self.leases.take(permit.serialised_on())).await?;
                    facts = Facts::default();
                }
                Verdict::Permit(permit) => {
                    self.receipt.add_implied(caller.session.scanner(), &permit, &facts);
                    return Ok(Judged::Cleared(Cleared { policy, prepared, permit, facts }));
                }
            }
            let now = caller.policy().await?;
            // What was looked up depends on the policy, as protected files do.
            if now.version != policy.version {
                (policy, facts, approval) = (now, Facts::default(), None);
            }
        }
    }

    /// Counts a call against the cap. If it needs the token and there is none, this gives its reply.
    async fn count(
        &self,
        Cleared { policy, permit, .. }: &Cleared,
    ) -> Result<Option<Response<Bytes>>, Refusal> {
        if let (Err(why), true) = (&self.token, permit.carries_token()) {
            return self.caller.fail(&self.receipt, permit.admitted_by(), why).map(Some);
        }
        self.caller.admit(permit.carries_token().then(|| policy.calls_per_hour())).await.map(|()| None)
    }

    fn dry_run(&self) -> Option<&'a DryRun> {
        self.caller.shared.config.oversight.dry_run()
    }

    async fn summarise(&mut self) -> Result<Response<Body>, Refusal> {
        let mut reply = Response::new(Bytes::from(self.caller.policy().await?.current.summary()).into());
        reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        self.caller.record(&self.receipt, Some("summary"), Some(200), None).map(|_| reply)
    }

    async fn end(mut self, result: Result<Response<Body>, Refusal>) -> Response<Body> {
        if self.leases.are_held() {
            Box::pin(self.leases.release()).await;
        }
        result.unwrap_or_else(|refusal| self.caller.refuse(&self.receipt, refusal).map(Body::from))
    }
}

fn not_a_read() -> Refusal {
    Refusal::malformed("This call was read as a read, and then turned out to write.")
}

/// Runs `work` off the async threads, unless it has so few bytes to go through that the hand-over would cost more.
pub(crate) async fn offload<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if bytes <= 64 << 10 {
        return Ok(work());
    }
    let failed = |_| {
        Refusal::new(Reason::Malformed, "The sandbox failed while it read this. Please report that as a bug.")
    };
    tokio::task::spawn_blocking(work).await.map_err(failed)
}

const SIMULATED_READ: &str = "Not sent: it concerns something that this run only simulates.";
