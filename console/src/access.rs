//! Who gets in: the holder of a link or, for a team, the approvers whom a provider vouches for.

use std::path::Path;
use std::sync::Arc;

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use jiff::SignedDuration;
use parking_lot::Mutex;
use sandbox_common::random;
use sandbox_common::text::visible;
use sandbox_policies::{Approver, Live};
use sandbox_state::approvals::Proposal;

use crate::digest::digest;
use crate::guard::Site;
use crate::oidc::{Attempt, Provider};
use crate::reply::Problem;
use crate::sessions::{Session, Sessions, Who};

/// The one way into a console.
pub enum Entrance {
    /// A link, whose holder is taken to be this person.
    Link(String),
    Provider(Provider),
}

/// Signs people in, and knows them again.
pub(crate) struct Gate {
    entrance: Entrance,
    sessions: Sessions,
    site: Site,
    live: Arc<Live>,
    is_accepted: fn(&Path, &str) -> bool,
    /// The digest of the token in the link that has yet to be used.
    invitation: Mutex<Option<String>>,
}

/// Someone who is signed in. A handler that takes one serves nobody else.
pub(crate) struct Person {
    /// Their name in receipts.
    pub name: String,
    pub session: Session,
    /// Set if they may not approve for their own runs.
    bound: Option<Approver>,
}

impl Gate {
    pub fn new(
        entrance: Entrance,
        state: &Path,
        site: Site,
        live: Arc<Live>,
        is_accepted: fn(&Path, &str) -> bool,
    ) -> Self {
        let sessions = Sessions::new(state.join("console-sessions"));
        Self { entrance, sessions, site, live, is_accepted, invitation: Mutex::default() }
    }

    /// A new link, unless people sign in with a provider.
    pub fn invite(&self) -> Option<String> {
        let (Entrance::Link(_), token) = (&self.entrance, random::hex::<24>()) else { return None };
        *self.invitation.lock() = Some(digest(&token));
        Some(format!("{}/login?token={token}", self.site.url()))
    }

    /// Signs in the first to bring a link's token, or sends the browser to the provider.
    pub async fn log_in(&self, token: &str) -> Result<Option<Response>, Problem> {
        if let Entrance::Link(_) = self.entrance {
            let invitation = self.invitation.lock().take_if(|invitation| *invitation == digest(token));
            return invitation.map(|_| self.start_session(Who::Link, LINK_SESSION)).transpose();
        }
        let secret = random::hex::<32>();
        let page = self.attempt(&secret)?.begin().await.map_err(provider_failed)?;
        // The browser comes back from another site, with which a strict cookie would not be sent.
        let cookie = self.new_cookie(ATTEMPT, secret, SameSite::Lax, ATTEMPT_TIME);
        Ok(Some(([(SET_COOKIE, cookie)], Redirect::to(page.as_str())).into_response()))
    }

    /// Signs in an approver who is back from the provider.
    pub async fn come_back(
        &self,
        headers: &HeaderMap,
        state: &str,
        code: String,
    ) -> Result<Response, Problem> {
        let secret =
            self.cookie(headers, ATTEMPT).ok_or_else(|| Problem::forbidden("Signing in took too long."))?;
        let attempt = self.attempt(&secret)?;
        if !attempt.has_state(state) || code.is_empty() {
            return Err(Problem::forbidden("The provider did not sign you in from this browser."));
        }
        let identity = attempt.finish(code).await.map_err(provider_failed)?;
        let who = Who::Provider {
            issuer: attempt.provider.issuer.clone(),
            subject: identity.subject,
            email: identity.email,
        };
        self.admit(&who)?;
        self.start_session(who, PROVIDER_SESSION)
    }

    pub fn log_out(&self, headers: &HeaderMap) -> Result<(), Problem> {
        self.sessions.end(&self.cookie(headers, SESSION).unwrap_or_default()).map_err(Problem::unavailable)
    }

    /// Whose page has sent a request.
    pub fn person(&self, headers: &HeaderMap) -> Result<Person, Problem> {
        let key = headers.get(KEY_HEADER).map(|key| key.as_bytes()).unwrap_or_default();
        self.identify(headers, |session| session.has_key(key))
    }

    /// Whose cookie this is, if `proof` shows that the request comes from their page.
    pub fn identify(&self, headers: &HeaderMap, proof: impl Fn(&Session) -> bool) -> Result<Person, Problem> {
        let session = self.cookie(headers, SESSION).and_then(|cookie| self.sessions.find(&cookie));
        let session = session.filter(proof).ok_or_else(|| self.signed_out())?;
        let (name, bound) = self.admit(&session.who)?;
        Ok(Person { name, session, bound })
    }

    /// The list is read each time, so that whoever is taken off it is out at once.
    fn admit(&self, who: &Who) -> Result<(String, Option<Approver>), Problem> {
        let (subject, email) = match (&self.entrance, who) {
            (Entrance::Link(person), Who::Link) => return Ok((person.clone(), None)),
            (Entrance::Provider(ours), Who::Provider { issuer, subject, email })
                if *issuer == ours.issuer =>
            {
                (subject, email.as_deref())
            }
            _ => return Err(self.signed_out()),
        };
        let policy = match (self.live.problem(), self.live.versions().next()) {
            (None, Some(policy)) => policy,
            _ => {
                return Err(Problem::unavailable(
                    "The console's policy cannot be read. Its operator must mend that.",
                ));
            }
        };
        if self.live.path().is_some_and(|file| !(self.is_accepted)(file, &policy.digest)) {
            return Err(Problem::unavailable(
                "The console's policy changed while an agent could write it. Its operator must review it, and run `sandbox policy accept`.",
            ));
        }
        let settings = &policy.settings.console;
        let is_theirs = |approver: &&Approver| match &approver.subject {
            Some(named) => named == subject,
            None => email.is_some_and(|email| email.eq_ignore_ascii_case(&approver.email)),
        };
        let Some(approver) = settings.approvers.iter().find(is_theirs) else {
            let who = email.map_or_else(
                || format!("The subject {subject}, who has no verified email address,"),
                str::to_owned,
            );
            return Err(Problem::SignedOut {
                message: format!("{who} is not among the console's approvers."),
                has_provider: true,
            });
        };
        Ok((approver.email.clone(), (!settings.approve_own_runs).then(|| approver.clone())))
    }

    fn signed_out(&self) -> Problem {
        let has_provider = matches!(self.entrance, Entrance::Provider(_));
        Problem::SignedOut { message: if has_provider { BY_PROVIDER } else { BY_LINK }.into(), has_provider }
    }

    fn attempt<'a>(&'a self, secret: &'a str) -> Result<Attempt<'a>, Problem> {
        let Entrance::Provider(provider) = &self.entrance else { return Err(self.signed_out()) };
        Ok(Attempt { provider, callback: format!("{}/callback", self.site.url()), secret })
    }

    fn start_session(&self, who: Who, lifetime: SignedDuration) -> Result<Response, Problem> {
        let secrets = self.sessions.start(who, lifetime);
        let secrets =
            secrets.map_err(|cause| Problem::unavailable(format!("Cannot store the session: {cause}")))?;
        let cookie = self.new_cookie(SESSION, secrets.cookie, SameSite::Strict, lifetime);
        // A fragment is sent to no server, so the key appears in no proxy's log.
        Ok(([(SET_COOKIE, cookie)], Redirect::to(&format!("/#key={}", secrets.key))).into_response())
    }

    fn new_cookie(
        &self,
        purpose: &str,
        value: String,
        same_site: SameSite,
        lifetime: SignedDuration,
    ) -> String {
        let cookie = Cookie::build((self.site.cookie_name(purpose), value)).path("/").http_only(true);
        let lifetime = cookie::time::Duration::seconds(lifetime.as_secs());
        cookie.secure(self.site.is_secure).same_site(same_site).max_age(lifetime).to_string()
    }

    fn cookie(&self, headers: &HeaderMap, purpose: &str) -> Option<String> {
        // Other servers of this host set cookies too, in any encoding.
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let name = self.site.cookie_name(purpose);
        lines
            .flat_map(Cookie::split_parse)
            .flatten()
            .find(|it| it.name() == name)
            .map(|it| it.value().to_owned())
    }
}

impl Person {
    /// Why they may only deny this, if so.
    pub fn bar(&self, proposal: &Proposal) -> Option<&'static str> {
        let (approver, mut names) =
            (self.bound.as_ref()?, proposal.started_by.iter().chain([&proposal.agent]));
        names.any(|name| approver.is_called(name)).then_some(OWN_RUN)
    }
}

/// The cause goes to the operator alone, since nobody has signed in yet.
fn provider_failed(cause: anyhow::Error) -> Problem {
    tracing::warn!("signing in failed: {}", visible(&format!("{cause:#}")));
    Problem::Other(
        StatusCode::BAD_GATEWAY,
        "Signing in with the provider failed. The console's output says why.".into(),
    )
}

const SESSION: &str = "console";
const ATTEMPT: &str = "sign-in";
const KEY_HEADER: &str = "x-console-key";
const LINK_SESSION: SignedDuration = SignedDuration::from_hours(7 * 24);
const PROVIDER_SESSION: SignedDuration = SignedDuration::from_hours(12);
const ATTEMPT_TIME: SignedDuration = SignedDuration::from_mins(15);
const BY_LINK: &str =
    "Open the link that sandbox console printed. It works once; press Enter in that terminal for a new one.";
const BY_PROVIDER: &str = "This console is open to your team's approvers.";
const OWN_RUN: &str = "This run is your own, so another approver must approve it. You can deny it.";
