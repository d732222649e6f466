//! The credentials by which a gateway knows its callers. Only their hashes are stored.

use std::sync::Arc;

use jiff::Timestamp;
use sandbox_common::random;
use serde::{Deserialize, Serialize};

use crate::{Error, Store, Table, key_for};

/// Issues, checks and revokes gateway credentials.
#[derive(Clone)]
pub struct Credentials(Arc<dyn Store>);

/// What is known of an issued credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub agent: String,
    pub issued: Timestamp,
    pub expires: Option<Timestamp>,
}

impl Credentials {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    /// A new secret for `agent`, which cannot be recovered later. Its earlier ones stay valid.
    pub async fn issue(&self, agent: &str, expires: Option<Timestamp>) -> Result<String, Error> {
        let secret = format!("sbx_{}", random::hex::<32>());
        let key = key_for(&secret);
        let stored = Stored::One(Credential { agent: agent.to_owned(), issued: Timestamp::now(), expires });
        let record = serde_json::to_vec(&stored).map_err(damaged(&key))?;
        self.0.swap(Table::Credentials, &key, None, Some(&record)).await?;
        Ok(secret)
    }

    /// The agent whose secret this is, unless it is unknown, revoked or expired.
    pub async fn identify(&self, secret: &str) -> Result<Option<String>, Error> {
        let credential = self.read(&key_for(secret)).await?;
        Ok(credential.filter(Credential::is_valid).map(|credential| credential.agent))
    }

    /// Revokes every credential of `agent`, and says how many there were.
    pub async fn revoke(&self, agent: &str) -> Result<usize, Error> {
        let mut revoked = 0;
        for key in self.0.keys(Table::Credentials).await? {
            if self.read(&key).await?.is_some_and(|credential| credential.agent == agent) {
                self.0.remove(Table::Credentials, &key).await?;
                revoked += 1;
            }
        }
        Ok(revoked)
    }

    /// Every credential that has not been revoked, oldest first.
    pub async fn list(&self) -> Result<Vec<Credential>, Error> {
        let mut all = Vec::new();
        for key in self.0.keys(Table::Credentials).await? {
            all.extend(self.read(&key).await?);
        }
        all.sort_by_key(|credential| credential.issued);
        Ok(all)
    }

    async fn read(&self, key: &str) -> Result<Option<Credential>, Error> {
        let Some(record) = self.0.get(Table::Credentials, key).await? else { return Ok(None) };
        let Stored::One(credential) = serde_json::from_slice(&record).map_err(damaged(key))?;
        Ok(Some(credential))
    }
}

impl Credential {
    /// Whether it has yet to expire.
    pub fn is_valid(&self) -> bool {
        self.expires.is_none_or(|expires| Timestamp::now() < expires)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    One(Credential),
}

fn damaged(key: &str) -> impl Fn(serde_json::Error) -> Error {
    move |cause| Error::Record { table: Table::Credentials, key: key.to_owned(), cause }
}
