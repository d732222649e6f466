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
use sandbox_github::{Framing, Intake as How};
use sandbox_policies::InForce;
use sandbox_policies::call::{self, Call, Facts, Reason, Refusal, Request};
use sandbox_policies::judge::{Verdict, judge};

use crate::body::Body;
use crate::budget::Charge;
use crate::caller::{Authorization, Caller};
use crate::forward::Cleared;
use crate::headers::drop_hop_by_hop;
use crate::intake::{Intake, IntakeError, linger};
use crate::lease::Leases;
use crate::receipt::Receipt;
use crate::wire::Client;

/// One call on its way.
struct Passage<'a> {
    caller: &'a Arc<Caller>,
    #[expect(dead_code, reason = "approvals wait for it")]
    client: Client,
    token: Result<Arc<Authorization>, String>,
    receipt: Receipt,
    leases: Leases,
}

impl Caller {
    /// Answers a request to one of GitHub's hosts, from which the caller's own credential has been taken.
    pub async fn answer(self: &Arc<Self>, host: &str, mut head: Parts, mut body: Incoming, client: Client) -> Response<Body> {
        let target = head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
        let mut passage = Passage::begin(self, &head.method, host, &target, client).await;
        passage.receipt.framing = self.session.framing(host, &head);
        if self.session.is_summary(host, &head) {
            let summary = Box::pin(passage.summarise()).await;
            return passage.end(summary).await;
        }
        let received = self.receive_body(self.session.intake(host, &head), &mut body).await;
        linger(body);
        let result = match received {
            Ok((body, _disk)) => {
                drop_hop_by_hop(&mut head.headers);
                let (method, headers) = (head.method, head.headers);
                passage.run(Request { method, host: host.to_owned(), path_and_query: target, headers, body }).await
            }
            Err(error) => Err(error.of_request()),
        };
        passage.end(result).await
    }

    /// Answers a request that is here in full.
    pub async fn call(self: &Arc<Self>, request: Request, client: Client) -> Response<Body> {
        let mut passage = Passage::begin(self, &request.method, &request.host, &request.path_and_query, client).await;
        let result = passage.run(request).await;
        passage.end(result).await
    }

    async fn receive_body(&self, how: How, body: &mut Incoming) -> Result<(call::Body, Option<Charge>), IntakeError> {
        match how {
            _ if hyper::body::Body::is_end_stream(body) => Ok((call::Body::Empty, None)),
            How::Buffer(limit) => Ok((call::Body::Bytes(Intake::new(body, limit)?.into_memory(&self.memory).await?), None)),
            How::Spool(limit) => Box::pin(Intake::new(body, limit)?.into_spool(&self.shared.config.spool_folder, &self.memory, &self.disk)).await,
        }
    }
}

impl<'a> Passage<'a> {
    async fn begin(caller: &'a Arc<Caller>, method: &http::Method, host: &str, target: &PathAndQuery, client: Client) -> Self {
        // First, so that the scanner knows the token before it sees anything.
        let token = caller.authorization().await;
        let receipt = Receipt::of_request(caller.session.scanner(), method, host, target.as_str());
        Self { caller, client, token, receipt, leases: Leases::none(caller.shared.config.store.clone()) }
    }

    async fn run(&mut self, request: Request) -> Result<Response<Body>, Refusal> {
        let caller = self.caller;
        let policy = caller.policy().await?;
        let mut call = self.parse(&policy, request).await?;
        let mut facts = Facts::default();
        if call.is_write() {
            caller.admit(None).await?;
        }
        let prepared = caller.session.prepare(&policy, &mut call, &mut facts, caller.api()).await;
        self.receipt.describe(caller.session.scanner(), &call, &facts);
        prepared?;

        let cleared = Arc::new(self.judge(policy, Arc::new(call), facts).await?);
        let permit = &cleared.permit;
        if let (Err(why), true) = (&self.token, permit.carries_token()) {
            return Ok(caller.fail(&self.receipt, permit.admitted_by(), why)?.map(Body::from));
        }
        caller.admit(permit.carries_token().then(|| cleared.policy.calls_per_hour())).await?;

        let token = self.token.as_deref().ok();
        if !permit.is_write() {
            return caller.forward_read(cleared, &self.receipt, token).await;
        }
        let body = permit.request().body.clone();
        if body.length() > 0 {
            self.receipt.body_sha256 = Some(offload(body.length(), move || body.sha256()).await?);
        }
        self.leases.require_time_left()?;
        Ok(Box::pin(caller.forward_write(cleared, &self.receipt, token, "policy")).await?.map(Body::from))
    }

    async fn parse(&mut self, policy: &Arc<InForce>, request: Request) -> Result<Call, Refusal> {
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
        match read {
            Ok(call) => {
                self.receipt.framing = Framing::of(&call);
                Ok(call)
            }
            Err(unread) => {
                (self.receipt.framing, self.receipt.operation, self.receipt.repository) = (unread.framing, unread.operation, unread.repository);
                self.receipt.is_write = unread.operation.is_some_and(|operation| operation.is_write());
                Err(unread.refusal)
            }
        }
    }

    /// Judges until nothing is missing. After any wait, the policy and the facts are taken afresh.
    async fn judge(&mut self, mut policy: Arc<InForce>, call: Arc<Call>, mut facts: Facts) -> Result<Cleared, Refusal> {
        let caller = self.caller;
        loop {
            match judge(&policy, &call, &facts, None) {
                Verdict::Refuse(refusal) => return Err(refusal),
                Verdict::Need(needs) => {
                    for need in needs {
                        let fact = Box::pin(caller.session.resolve(&policy, &call, &need, caller.api())).await?;
                        facts.insert(need, fact);
                    }
                    self.receipt.describe(caller.session.scanner(), &call, &facts);
                    let now = caller.policy().await?;
                    // What was looked up depends on the policy, as protected files do.
                    if now.version != policy.version {
                        (policy, facts) = (now, Facts::default());
                    }
                }
                Verdict::Ask(_) => {
                    let message = "This write needs a person's approval, and nobody is there to give it.";
                    return Err(Refusal::new(Reason::ApprovalPending, message).with_flag("--approval", "skip"));
                }
                Verdict::Permit(permit) if !permit.serialised_on().is_empty() && !self.leases.are_held() => {
                    Box::pin(self.leases.take(permit.serialised_on())).await?;
                    (policy, facts) = (caller.policy().await?, Facts::default());
                }
                Verdict::Permit(permit) => {
                    self.receipt.add_implied(caller.session.scanner(), &permit, &facts);
                    return Ok(Cleared { policy, permit, facts });
                }
            }
        }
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

/// Runs `work` off the async threads, unless it has so few bytes to go through that the hand-over would cost more.
pub(crate) async fn offload<T: Send + 'static>(bytes: u64, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    if bytes <= 64 << 10 {
        return Ok(work());
    }
    let failed = |_| Refusal::new(Reason::Malformed, "The sandbox failed while it read this. Please report that as a bug.");
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
