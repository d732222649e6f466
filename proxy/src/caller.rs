//! One agent, as the proxy knows it.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::task::Poll;

use base64::prelude::{BASE64_STANDARD, Engine};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::HeaderValue;
use parking_lot::Mutex;
use sandbox_github::{Hosts, Session};
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{Current, InForce};
use sandbox_state::Admission;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::Shared;
use crate::token::Token;
use sandbox_net::budget::Budget;

/// An agent with its token, its limits and what its calls have taught us.
pub(crate) struct Caller {
    pub shared: Arc<Shared>,
    pub name: String,
    pub session: Session,
    pub token: Token,
    pub memory: Budget,
    pub disk: Budget,
    /// Bounds a gateway caller's calls in progress.
    pub calls: Arc<Semaphore>,
    pub lookups: DefaultDirectRateLimiter,
    pub refusals: DefaultDirectRateLimiter,
    /// Simulated writes do not count against the cap, yet each leaves its input in the log.
    pub simulations: DefaultDirectRateLimiter,
    authorization: Mutex<Option<Arc<Authorization>>>,
    /// The version of the policy that the log last mentioned, or `None` if that was unreadable.
    recorded_version: Mutex<Option<u64>>,
}

/// The real token, as the two values of `Authorization` that GitHub's hosts take.
pub(crate) struct Authorization {
    token: Arc<SecretString>,
    pub bearer: HeaderValue,
    pub basic: HeaderValue,
}

impl Caller {
    pub fn new(shared: Arc<Shared>, name: &str, memory: Budget) -> Self {
        let live = &shared.config.live;
        Self {
            name: name.to_owned(),
            session: Session::new(Hosts::new(live.starting().settings.host.as_deref()))
                .spooling_in(shared.config.spool_folder.clone()),
            token: Token::new(live.clone(), name, shared.upstream.clone()),
            memory,
            disk: Budget::disk(),
            calls: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
            // Together, less than the 5,000 calls an hour that GitHub gives a token.
            lookups: limiter(1, 1000),
            refusals: limiter(5, 1000),
            simulations: limiter(1, 1000),
            authorization: Mutex::default(),
            recorded_version: Mutex::new(Some(0)),
            shared,
        }
    }

    /// The policy as the file has it now.
    pub async fn policy(&self) -> Result<Arc<InForce>, Refusal> {
        let live = &self.shared.config.live;
        let arrival = live.looks();
        let_others_catch_up().await;
        let found = loop {
            match live.current_since(&self.name, Some(arrival)) {
                Current::InForce(policy) => break Ok(policy),
                Current::Unreadable(why) => break Err(why),
                Current::Settling(time) => tokio::time::sleep(time).await,
            }
        };
        let version = found.as_ref().ok().map(|policy| policy.version);
        if std::mem::replace(&mut *self.recorded_version.lock(), version) != version {
            let mut change = match &found {
                Ok(policy) => policy.current.effective(),
                Err(why) => {
                    tracing::warn!("every call is refused until the policy is mended: {why}");
                    json!({ "unreadable": self.session.scanner().redact(why) })
                }
            };
            change["agent"] = self.name.as_str().into();
            // On a full disk the record waits, and the call is refused for want of its own.
            let _ = self.shared.config.log.policy_changed(&change);
        }
        found.map_err(|why| {
            Refusal::new(
                Reason::PolicyUnreadable,
                format!("Nothing is allowed until the operator mends the policy: {why}."),
            )
        })
    }

    /// Checks that the agent is not suspended and, with a cap, counts one call against it.
    pub async fn admit(&self, cap: Option<u32>) -> Result<(), Refusal> {
        match self.shared.config.store.admit(&self.name, cap).await? {
            Admission::Admitted => Ok(()),
            Admission::Suspended => Err(Refusal::new(
                Reason::Suspended,
                "The operator has suspended this agent. Stop, and report what is left to do.",
            )),
            Admission::Full { room_at } => {
                let message = format!(
                    "This agent has used its {} calls an hour. There is room again at {room_at:.0}.",
                    cap.unwrap_or_default()
                );
                Err(Refusal::new(Reason::Cap, message))
            }
        }
    }

    /// The real token. From here on, the scanner knows it.
    pub async fn authorization(&self) -> Result<Arc<Authorization>, String> {
        let token = self.token.value().await?;
        let mut known = self.authorization.lock();
        if let Some(known) = known.as_ref().filter(|known| Arc::ptr_eq(&known.token, &token)) {
            return Ok(known.clone());
        }
        let secret = token.expose_secret();
        self.session.add_credential(secret);
        let value =
            |text: String| sensitive(text).ok_or("the GitHub token holds characters that no token has");
        let basic = value(format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{secret}"))))?;
        let bearer = value(format!("Bearer {secret}"))?;
        Ok(known.insert(Arc::new(Authorization { token, bearer, basic })).clone())
    }
}

/// Lets the calls that are ready reach the same point, so that one system call serves them all.
/// Unlike `yield_now`, this does not first poll for more.
pub(crate) async fn let_others_catch_up() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// A header value that is never printed, and never enters an HTTP/2 compression table.
pub(crate) fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn limiter(per_second: u32, burst: u32) -> DefaultDirectRateLimiter {
    let positive = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
    RateLimiter::direct(Quota::per_second(positive(per_second)).allow_burst(positive(burst)))
}

const CALLS_AT_ONCE: usize = 256;
