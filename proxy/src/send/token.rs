//! The real GitHub token: read or minted when the first call needs it, and then kept.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use sandbox_policies::{App, Current, InForce, Live, TokenSource};
use secrecy::SecretString;

use sandbox_host::HostCommands;
use sandbox_net::upstream::Upstream;
use tokio::task::spawn_blocking;

use super::app::{AppError, Installation, Scope};
use super::secret::{TokenError, find_token, read_token};

/// The token of one agent.
pub(super) struct Token(Arc<Source>);

type Fetched = Result<Arc<SecretString>, Arc<TokenError>>;

struct Source {
    live: Arc<Live>,
    agent: String,
    upstream: Upstream,
    commands: HostCommands,
    latest: Mutex<Option<Arc<Attempt>>>,
    /// Held while a token is fetched, so that concurrent calls share one attempt.
    /// It guards the minted tokens that have not expired.
    minted: tokio::sync::Mutex<Vec<(Arc<SecretString>, SystemTime)>>,
}

struct Attempt {
    result: Fetched,
    made: Instant,
    /// Set for an App.
    grant: Option<Grant>,
}

struct Grant {
    scope: Scope,
    /// The version of the policy that the scope was worked out from.
    version: u64,
    /// By the wall clock, which unlike `Instant` goes on while the machine sleeps.
    renewal: SystemTime,
}

impl Token {
    /// Does no work: nothing is read, run or minted before [`value`](Self::value).
    pub fn new(live: Arc<Live>, agent: &str, upstream: Upstream, commands: HostCommands) -> Self {
        let (latest, minted) = Default::default();
        Self(Arc::new(Source { live, agent: agent.to_owned(), upstream, commands, latest, minted }))
    }

    /// The token, or why there is none. The reason holds no secret.
    pub async fn value(&self) -> Fetched {
        if let Some(result) = self.0.kept() {
            return result;
        }
        // In a task of its own: a client that hangs up must not leave a minted token unrecorded.
        tokio::spawn(self.0.clone().fetch()).await.map_err(TokenError::from)?
    }

    /// Says that GitHub answered 401, so that a token that was replaced at its source is read again.
    pub fn rejected(&self) {
        self.0.latest.lock().take_if(|attempt| attempt.made.elapsed() > RETRY_AFTER);
    }

    /// Revokes the tokens that were minted for an App. Others are the operator's, and are left alone.
    pub async fn revoke(&self) {
        let mut minted = self.0.minted.lock().await;
        self.0.latest.lock().take_if(|attempt| attempt.grant.is_some());
        for (token, _) in minted.drain(..).filter(|(_, expiry)| *expiry > SystemTime::now()) {
            if let Err(error) = self.0.installation().revoke(&token).await {
                tracing::warn!("the App's token stays valid for up to an hour: {error}");
            }
        }
    }
}

impl Source {
    fn kept(&self) -> Option<Fetched> {
        let attempt = self.latest.lock().clone()?;
        let is_good = match (&attempt.result, &attempt.grant) {
            (Err(_), _) => attempt.made.elapsed() < RETRY_AFTER,
            (Ok(_), None) => true,
            (Ok(_), Some(Grant { version, renewal, .. })) => {
                SystemTime::now() < *renewal
                    && matches!(self.live.current(&self.agent), Current::InForce(now) if now.version == *version)
            }
        };
        is_good.then(|| attempt.result.clone())
    }

    async fn fetch(self: Arc<Self>) -> Fetched {
        let mut minted = self.minted.lock().await;
        if let Some(result) = self.kept() {
            return result;
        }
        let settings = &self.live.starting().settings;
        let (result, grant) = match settings.token.clone() {
            Some(TokenSource::App(app)) => match self.mint(&app, &*self.in_force().await?, &mut minted).await
            {
                Ok((token, grant)) => (Ok(token), Some(grant)),
                Err(error) => (Err(TokenError::App(app.id.to_string(), error).into()), None),
            },
            plain => {
                let (host, commands) = (settings.host.clone(), self.commands.clone());
                let read = spawn_blocking(move || match plain {
                    Some(TokenSource::Plain(source)) => read_token(&source, &commands),
                    _ => find_token(host.as_deref(), &commands),
                });
                (read.await.map_err(TokenError::from).flatten().map(Arc::new).map_err(Arc::new), None)
            }
        };
        *self.latest.lock() = Some(Arc::new(Attempt { result: result.clone(), made: Instant::now(), grant }));
        result
    }

    async fn mint(
        &self,
        app: &App,
        policy: &InForce,
        minted: &mut Vec<(Arc<SecretString>, SystemTime)>,
    ) -> Result<(Arc<SecretString>, Grant), AppError> {
        let (scope, now) = (Scope::of(policy), SystemTime::now());
        // Most edits of a policy change neither repositories nor permissions.
        if let Some(Attempt { result: Ok(token), grant: Some(Grant { scope: granted, renewal, .. }), .. }) =
            self.latest.lock().as_deref()
            && *granted == scope
            && now < *renewal
        {
            return Ok((token.clone(), Grant { scope, version: policy.version, renewal: *renewal }));
        }
        let (token, lifetime) = self.installation().mint(app, &scope, policy, &self.commands).await?;
        let token = Arc::new(token);
        // The one before may still be carrying a call, so it is revoked only at the end.
        minted.retain(|(_, expiry)| *expiry > now);
        minted.push((token.clone(), now + lifetime));
        Ok((token, Grant { scope, version: policy.version, renewal: now + lifetime.mul_f64(USED_LIFETIME) }))
    }

    async fn in_force(&self) -> Result<Arc<InForce>, TokenError> {
        loop {
            match self.live.current(&self.agent) {
                Current::InForce(policy) => return Ok(policy),
                Current::Settling(time) => tokio::time::sleep(time).await,
                Current::Unreadable(_) => return Err(TokenError::NoPolicy),
            }
        }
    }

    fn installation(&self) -> Installation<'_> {
        Installation::new(&self.upstream, self.live.starting().settings.host.as_deref())
    }
}

/// So that an agent cannot make us run the token's command for every call.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Ten minutes before the end of GitHub's hour, which leaves time for a long push.
const USED_LIFETIME: f64 = 5.0 / 6.0;
