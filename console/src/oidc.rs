//! Signing in with OpenID Connect: the code flow, with PKCE.
//!
//! The state, the nonce and the verifier all derive from one secret in the browser's cookie. So an
//! attempt takes no memory here, and outlasts a restart.

use std::io;
use std::time::Duration;

use anyhow::Context;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata, CoreUserInfoClaims};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse,
};
use sandbox_net::upstream::Upstream;
use sandbox_policies::is_confidential;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::digest::digest;

/// A provider, and the console's registration there.
pub struct Provider {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
}

/// One person's attempt to sign in.
pub(crate) struct Attempt<'a> {
    pub provider: &'a Provider,
    /// Where the provider sends the browser back to.
    pub callback: String,
    pub secret: &'a str,
}

/// Whom the provider vouches for.
pub(crate) struct Identity {
    pub subject: String,
    /// Only an address that the provider has verified.
    pub email: Option<String>,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

impl Attempt<'_> {
    /// The provider's page, where the person signs in.
    pub async fn begin(&self) -> anyhow::Result<Url> {
        let (client, state, nonce) = (self.client().await?, self.derive("state"), self.derive("nonce"));
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let request = client.authorize_url(flow, || CsrfToken::new(state), || Nonce::new(nonce));
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&self.verifier());
        Ok(request.add_scope(Scope::new("email".into())).set_pkce_challenge(challenge).url().0)
    }

    /// Whether the browser has come back from this attempt, and not from somebody else's.
    pub fn has_state(&self, state: &str) -> bool {
        digest(state) == digest(self.derive("state"))
    }

    pub async fn finish(&self, code: String) -> anyhow::Result<Identity> {
        let client = self.client().await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code))?.set_pkce_verifier(self.verifier());
        let tokens = exchange.request_async(&fetch).await?;
        let token = tokens.id_token().context("it sent no ID token")?;
        let claims = token.claims(&client.id_token_verifier(), &Nonce::new(self.derive("nonce")))?;
        let (subject, mut email) =
            (claims.subject().clone(), claims.email_verified().zip(claims.email().cloned()));
        // Many providers keep the address out of the token.
        if email.is_none()
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject.clone()))
        {
            let claims: CoreUserInfoClaims = request.request_async(&fetch).await?;
            email = claims.email_verified().zip(claims.email().cloned());
        }
        let email = email.filter(|(is_verified, _)| *is_verified).map(|(_, email)| email.to_string());
        Ok(Identity { subject: subject.to_string(), email })
    }

    /// Asked for each time, since providers change their keys.
    async fn client(&self) -> anyhow::Result<Client> {
        let Provider { issuer, client_id, client_secret } = self.provider;
        let metadata = CoreProviderMetadata::discover_async(IssuerUrl::new(issuer.clone())?, &fetch).await?;
        let secret =
            client_secret.as_ref().map(|secret| ClientSecret::new(secret.expose_secret().to_owned()));
        let client = CoreClient::from_provider_metadata(metadata, ClientId::new(client_id.clone()), secret);
        Ok(client.set_redirect_uri(RedirectUrl::new(self.callback.clone())?))
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }

    fn derive(&self, purpose: &str) -> String {
        digest(format!("{purpose} {}", self.secret))
    }
}

async fn fetch(request: HttpRequest) -> io::Result<HttpResponse> {
    if !Url::parse(&request.uri().to_string()).is_ok_and(|url| is_confidential(&url)) {
        return Err(io::Error::other(format!("{} has no TLS", request.uri())));
    }
    let upstream = Upstream::new();
    let reply =
        tokio::time::timeout(PATIENCE, upstream.fetch(request.map(Into::into), LARGEST_REPLY)).await?;
    Ok(reply.map_err(io::Error::other)?.map(Into::into))
}

const PATIENCE: Duration = Duration::from_secs(20);
const LARGEST_REPLY: usize = 1 << 20;
