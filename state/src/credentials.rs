//! The credentials by which a gateway knows its callers. Only their hashes are stored.

use std::sync::Arc;

use jiff::Timestamp;
use sandbox_common::random;
use serde::{Deserialize, Serialize};

use crate::{Error, Purpose, Role, Store, Table, key_for};

/// Issues, checks and revokes gateway credentials.
#[derive(Clone)]
pub struct Credentials(Arc<dyn Store>);

/// What is known of an issued credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub agent: String,
    pub issued: Timestamp,
    pub expires: Option<Timestamp>,
    /// In a shared store, an approver's.
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
}

/// A credential in a list.
pub struct Listed {
    pub id: String,
    pub credential: Credential,
    /// Whether it has an approver's signature, or needs none.
    pub is_vouched_for: bool,
}

/// A new secret, which cannot be recovered from the store.
pub fn generate() -> String {
    format!("sbx_{}", random::hex::<32>())
}

/// What names a credential in receipts: the start of its hash.
pub fn id(secret: &str) -> String {
    key_for(secret).chars().take(ID_LENGTH).collect()
}

impl Credentials {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    /// Makes `secret`, from [`generate`], a credential of `agent`. Its earlier ones stay valid.
    pub async fn issue(&self, secret: &str, agent: &str, expires: Option<Timestamp>) -> Result<(), Error> {
        let credential =
            Credential { agent: agent.to_owned(), issued: Timestamp::now(), expires, signature: None };
        self.sign_and_save(&key_for(secret), credential, None).await.map(drop)
    }

    /// The agent whose secret this is, unless it is unknown, revoked or expired, or lacks its signature.
    pub async fn identify(&self, secret: &str) -> Result<Option<String>, Error> {
        let key = key_for(secret);
        let credential = self.read(&key).await?.filter(|it| it.is_current() && self.is_vouched_for(&key, it));
        Ok(credential.map(|credential| credential.agent))
    }

    /// Signs the credential with this id, which version 0.1.0 or a former approver issued. Says whether there is one.
    pub async fn adopt(&self, agent: &str, id: &str) -> Result<bool, Error> {
        for key in
            self.0.keys(Table::Credentials).await?.iter().filter(|key| key.get(..ID_LENGTH) == Some(id))
        {
            if let Some(record) = self.0.get(Table::Credentials, key).await? {
                let Stored::One(credential) = serde_json::from_slice(&record).map_err(damaged(key))?;
                return Ok(
                    credential.agent == agent && self.sign_and_save(key, credential, Some(&record)).await?
                );
            }
        }
        Ok(false)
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
    pub async fn list(&self) -> Result<Vec<Listed>, Error> {
        let mut all = Vec::new();
        for key in self.0.keys(Table::Credentials).await? {
            if let Some(credential) = self.read(&key).await? {
                let is_vouched_for = self.is_vouched_for(&key, &credential);
                all.push(Listed { id: key.chars().take(ID_LENGTH).collect(), credential, is_vouched_for });
            }
        }
        all.sort_by_key(|listed| listed.credential.issued);
        Ok(all)
    }

    fn is_vouched_for(&self, key: &str, credential: &Credential) -> bool {
        self.0.notary().is_none_or(|notary| {
            let signature = credential.signature.as_deref().unwrap_or_default();
            notary.verify(Purpose::Credential, &credential.statement(key), signature, credential.issued)
                == Some(Role::Approver)
        })
    }

    async fn sign_and_save(
        &self,
        key: &str,
        mut credential: Credential,
        old: Option<&[u8]>,
    ) -> Result<bool, Error> {
        if let Some(notary) = self.0.notary() {
            notary.require_approver()?;
            credential.signature = Some(notary.sign(Purpose::Credential, &credential.statement(key)));
        }
        let record = serde_json::to_vec(&Stored::One(credential)).map_err(damaged(key))?;
        self.0.swap(Table::Credentials, key, old, Some(&record)).await
    }

    async fn read(&self, key: &str) -> Result<Option<Credential>, Error> {
        let Some(record) = self.0.get(Table::Credentials, key).await? else { return Ok(None) };
        let Stored::One(credential) = serde_json::from_slice(&record).map_err(damaged(key))?;
        Ok(Some(credential))
    }
}

impl Credential {
    /// Whether it has yet to expire.
    pub fn is_current(&self) -> bool {
        self.expires.is_none_or(|expires| Timestamp::now() < expires)
    }

    fn statement(&self, key: &str) -> Vec<u8> {
        let expires = self.expires.map(|time| time.to_string()).unwrap_or_default();
        format!("{key}\n{}\n{expires}\n{}", self.issued, self.agent).into_bytes()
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

const ID_LENGTH: usize = 12;
