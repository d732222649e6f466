//! Keeps look-ups within GitHub's rate limits, which they share with the agent's own calls.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::RETRY_AFTER;
use http::{Method, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sandbox_policies::call::Refusal;

use super::api::{Lookup, ReadOnly, failed, unavailable};

/// Sends look-ups through another [`Lookup`]. It pauses for as long as GitHub asks, takes at most half of a
/// quota, and asks once more after a server error.
pub struct WithinQuota<L> {
    inner: L,
    /// For REST, GraphQL and git, which GitHub limits apart.
    quotas: [Mutex<Quota>; 3],
}

impl<L: Lookup> WithinQuota<L> {
    pub fn new(inner: L) -> Self {
        Self { inner, quotas: Default::default() }
    }

    async fn look_up(&self, request: ReadOnly) -> Result<Response<Bytes>, Refusal> {
        let is_graphql = request.path_and_query.path().ends_with("/graphql");
        let quota = &self.quotas[if request.method == Method::GET { 0 } else { 1 + usize::from(is_graphql) }];
        let mut may_repeat = true;
        loop {
            quota.lock().admit(Timestamp::now())?;
            let reply = self.inner.send(request.clone()).await?;
            quota.lock().note(&reply, Timestamp::now())?;
            if !reply.status().is_server_error() || !std::mem::take(&mut may_repeat) {
                return Ok(reply);
            }
        }
    }
}

impl<L: Lookup> Lookup for WithinQuota<L> {
    fn send(&self, request: ReadOnly) -> BoxFuture<'_, Result<Response<Bytes>, Refusal>> {
        Box::pin(self.look_up(request))
    }
}

#[derive(Default)]
struct Quota {
    /// When the hour that `used` counts ends, in Unix time.
    reset: Option<i64>,
    used: i64,
    pause: Option<(Timestamp, Refusal)>,
}

impl Quota {
    fn admit(&self, now: Timestamp) -> Result<(), Refusal> {
        let Some((until, cause)) = self.pause.as_ref().filter(|(until, _)| now < *until) else {
            return Ok(());
        };
        let mut refusal = cause.clone();
        refusal.message += &format!(" Try again at {until:.0}.");
        let seconds = now.duration_until(*until).as_secs_f64().ceil() as u64;
        refusal.details.get_or_insert_default().headers.insert(RETRY_AFTER, seconds.into());
        Err(refusal)
    }

    /// Fails if the reply says only that a limit was hit.
    fn note(&mut self, reply: &Response<Bytes>, now: Timestamp) -> Result<(), Refusal> {
        let number = |name| reply.headers().get(name)?.to_str().ok()?.parse::<i64>().ok();
        let after = |seconds: i64| now + SignedDuration::from_secs(seconds.clamp(1, LONGEST_PAUSE));
        let (reset, is_spent) = (number("x-ratelimit-reset"), number("x-ratelimit-remaining") == Some(0));
        let to_reset = reset.map(|reset| reset.saturating_sub(now.as_second()));
        if is_limited(reply, is_spent) {
            let seconds = number("retry-after").or(to_reset.filter(|_| is_spent)).unwrap_or(USUAL_PAUSE);
            self.pause = Some((after(seconds), failed(reply)));
            return self.admit(now);
        }
        (self.used, self.reset) = (if reset == self.reset { self.used + 1 } else { 1 }, reset);
        if let Some((limit, seconds)) = number("x-ratelimit-limit").zip(to_reset)
            && self.used >= limit / 2
        {
            let why = format_args!("look-ups have taken their half of the token's {limit} calls an hour");
            self.pause = Some((after(seconds), unavailable(why)));
        }
        Ok(())
    }
}

/// Whether a look-up failed only since GitHub wants to be left alone for a while.
pub(crate) fn is_paused(refusal: &Refusal) -> bool {
    refusal.details.as_ref().is_some_and(|details| details.headers.contains_key(RETRY_AFTER))
}

fn is_limited(reply: &Response<Bytes>, is_spent: bool) -> bool {
    let says = |words: &[u8]| memchr::memmem::find(reply.body(), words).is_some();
    match reply.status() {
        StatusCode::TOO_MANY_REQUESTS => true,
        // GraphQL reports its limit as an error in the body.
        StatusCode::OK => is_spent && says(b"\"RATE_LIMIT"),
        StatusCode::FORBIDDEN if is_spent || says(b"rate limit") => true,
        status => status.as_u16() >= 400 && reply.headers().contains_key(RETRY_AFTER),
    }
}

/// In seconds. GitHub asks for a minute where it names no time.
const USUAL_PAUSE: i64 = 60;
pub(crate) const LONGEST_PAUSE: i64 = 3600;

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn reply(status: u16, headers: &[(&str, i64)], body: &'static str) -> Response<Bytes> {
        let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
        head.status(status).body(body.into()).unwrap()
    }

    #[test]
    fn a_limit_pauses_look_ups_for_as_long_as_github_says() {
        let spent = [("x-ratelimit-remaining", 0), ("x-ratelimit-reset", 1500)];
        for (reply, end) in [
            (reply(403, &spent, ""), 1500),
            (reply(200, &spent, r#"{"errors":[{"type":"RATE_LIMITED"}]}"#), 1500),
            (reply(403, &[("retry-after", 7), ("x-ratelimit-reset", 1500)], ""), 1007),
            (reply(403, &[], r#"{"message":"You have exceeded a secondary rate limit"}"#), 1060),
            (reply(429, &[("retry-after", i64::MAX)], ""), 4600),
        ] {
            let mut quota = Quota::default();
            assert!(quota.note(&reply, at(1000)).is_err());
            assert_eq!(quota.admit(at(end - 2)).unwrap_err().details.unwrap().headers[RETRY_AFTER], "2");
            assert!(quota.admit(at(end)).is_ok());
        }
        for other in [reply(403, &[], "Resource not accessible"), reply(200, &spent, "{}")] {
            assert!(Quota::default().note(&other, at(1000)).is_ok());
        }
    }

    #[test]
    fn half_of_a_quota_is_left_to_the_agent() {
        let (mut quota, usual) =
            (Quota::default(), [("x-ratelimit-limit", 1000), ("x-ratelimit-reset", 1500)]);
        let mut send = || quota.admit(at(1000)).and_then(|()| quota.note(&reply(200, &usual, ""), at(1000)));
        assert_eq!((0..600).filter(|_| send().is_ok()).count(), 500);
        assert!(quota.admit(at(1500)).is_ok());
    }
}
