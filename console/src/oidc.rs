//! Signing in with OpenID Connect: the code flow, with PKCE.
//!
//! The state, the nonce and the verifier all derive from one secret in the browser's cookie. So an
//! attempt takes no memory here, and outlasts a restart.

use secrecy::SecretString;
use url::Url;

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

impl Attempt<'_> {
    pub async fn begin(&self) -> anyhow::Result<Url> {
        anyhow::bail!("this build cannot sign in at {}", self.callback)
    }

    pub fn has_state(&self, _: &str) -> bool {
        false
    }

    pub async fn finish(&self, _: String) -> anyhow::Result<Identity> {
        let _ = self.secret;
        anyhow::bail!("this build cannot sign in at {}", self.provider.issuer)
    }
}
