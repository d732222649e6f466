//! Signing in from inside, by OAuth. The tokens that the provider issues are kept here, and the agent gets stand-ins.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};
use sandbox_common::private::{self, Durability};
use sandbox_common::secrets::is_credential_name;
use sandbox_net::upstream::Upstream;
use sandbox_policies::call::{Reason, Refusal};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::form_urlencoded;

use crate::failure::Failure;

/// One agent's login with one provider. All of its runs share the file, so a refresh logs none of them out.
#[derive(Clone)]
pub(super) struct Login {
    pub file: PathBuf,
    pub placeholder: String,
}

#[derive(Serialize, Deserialize)]
struct Tokens {
    version: u8,
    access: String,
    refresh: Option<String>,
}

impl Login {
    /// The token for API calls, once somebody has signed in.
    pub fn access_token(&self) -> Result<Option<SecretString>, Refusal> {
        Ok(self.load()?.map(|tokens| tokens.access.into()))
    }

    /// Sends one step of signing in, or a refresh.
    pub async fn exchange(
        self,
        upstream: Upstream,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, Failure> {
        let is_form = request
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(FORM.as_bytes()));
        let mut fields: Map<String, Value> = match is_form {
            true => form_urlencoded::parse(request.body())
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            false => serde_json::from_slice(request.body())
                .map_err(|_| Refusal::malformed("A sign-in is a form or JSON."))?,
        };
        let _turn = self.lock().await.map_err(|cause| self.unusable(&cause))?;
        let stored = self.load()?;
        let refresh = stored.as_ref().and_then(|tokens| tokens.refresh.clone());
        match (fields.get("grant_type").and_then(Value::as_str), &refresh) {
            (Some("refresh_token"), Some(real))
                if fields.get("refresh_token") == Some(&self.refresh_stand_in()) =>
            {
                fields.insert("refresh_token".into(), real.as_str().into());
            }
            // A misled agent could otherwise sign in to someone else's account, and send its work there.
            (None | Some("authorization_code"), _) if stored.is_some() => {
                let message = format!(
                    "This agent is signed in. To sign in anew, the operator deletes {}.",
                    self.file.display()
                );
                return Err(Refusal::new(Reason::ForeignCredential, message).into());
            }
            (None | Some("authorization_code"), _) if !fields.contains_key("refresh_token") => {}
            _ => {
                let message =
                    "Only a sign-in, or a refresh of the token that the sandbox issued, is passed on.";
                return Err(Refusal::new(Reason::ForeignCredential, message).into());
            }
        }

        // It is written afresh, so that the provider reads exactly the fields that were checked.
        let (kind, body) = if is_form {
            let pairs = fields.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
            (FORM, form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
        } else {
            (JSON, Value::from(fields).to_string())
        };
        let client = request.headers().get(USER_AGENT).map(|name| (USER_AGENT, name.clone()));
        let headers = [(CONTENT_TYPE, kind), (ACCEPT, JSON)]
            .map(|(name, value)| (name, HeaderValue::from_static(value)));
        *request.headers_mut() = headers.into_iter().chain(client).collect();
        (*request.method_mut(), *request.body_mut()) = (Method::POST, body.into());
        let reply = upstream.fetch(request, LARGEST_EXCHANGE).await?;

        let mut fields: Map<String, Value> = serde_json::from_slice(reply.body()).unwrap_or_default();
        let text = |name: &str| Some(fields.get(name)?.as_str()?.to_owned());
        let id_token = text("id_token");
        let tokens = text("access_token").map(|access| Tokens {
            version: VERSION,
            access,
            refresh: text("refresh_token").or(refresh.clone()),
        });
        fields.retain(|name, _| {
            name == "token_type" || !is_credential_name(name) || DEVICE_FIELDS.contains(&name.as_str())
        });
        if let Some(tokens) = tokens {
            self.save(&tokens).await.map_err(|cause| self.unusable(&cause))?;
            fields.insert("access_token".into(), self.placeholder.as_str().into());
            fields.extend(tokens.refresh.map(|_| ("refresh_token".into(), self.refresh_stand_in())));
            // Clients read who is signed in from its claims. Without its signature, it proves nothing.
            let claims = id_token.as_ref().and_then(|token| token.rsplit_once('.'));
            fields
                .extend(claims.map(|(claims, _)| ("id_token".into(), format!("{claims}.c2FuZGJveA").into())));
        }
        let body = Value::from(fields).to_string();
        // An error may quote the request.
        let body = refresh.map_or_else(|| body.clone(), |real| body.replace(&real, "[redacted]"));
        let mut answer = Response::new(Bytes::from(body));
        *answer.status_mut() = reply.status();
        answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        Ok(answer)
    }

    fn refresh_stand_in(&self) -> Value {
        format!("{}_refresh", self.placeholder).into()
    }

    fn load(&self) -> Result<Option<Tokens>, Refusal> {
        let bytes = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| self.unusable(&cause))?,
        };
        let tokens = serde_json::from_slice(&bytes).ok().filter(|tokens: &Tokens| tokens.version == VERSION);
        tokens.map(Some).ok_or_else(|| self.unusable(&"it is damaged or from another version"))
    }

    async fn save(&self, tokens: &Tokens) -> io::Result<()> {
        let (file, bytes) = (self.file.clone(), serde_json::to_vec(tokens)?);
        tokio::task::spawn_blocking(move || private::replace(&file, &bytes, Durability::Now)).await?
    }

    /// A refresh token may be good only once, so runs take turns.
    async fn lock(&self) -> io::Result<File> {
        self.file.parent().into_iter().try_for_each(private::create_folder)?;
        let file = private::options().append(true).create(true).open(self.file.with_extension("lock"))?;
        while let Err(error) = file.try_lock() {
            if let fs::TryLockError::Error(cause) = error {
                return Err(cause);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(file)
    }

    fn unusable(&self, cause: &dyn std::fmt::Display) -> Refusal {
        Refusal::new(
            Reason::StateUnavailable,
            format!("The login in {} cannot be used: {cause}.", self.file.display()),
        )
    }
}

pub(super) const LARGEST_EXCHANGE: usize = 64 << 10;
const VERSION: u8 = 1;
const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
/// What a client needs between the steps of a device flow. Each is good for that one sign-in.
const DEVICE_FIELDS: [&str; 2] = ["device_auth_id", "authorization_code"];
