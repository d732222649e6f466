//! How far each write of a bundle has got, so that none is ever sent twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Store, Table};

/// The progress of one bundle.
pub struct Journal {
    store: Arc<dyn Store>,
    bundle: String,
}

/// What is known of a write. One that has no step has not been sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// It was about to be sent, and nothing more is known.
    Begun,
    /// It took effect, and its placeholder ids stand for these real ones.
    Done(BTreeMap<String, Value>),
}

impl Journal {
    /// `bundle` is the bundle's digest, in hexadecimal.
    pub fn new(store: Arc<dyn Store>, bundle: &str) -> Self {
        Self { store, bundle: bundle.to_owned() }
    }

    /// The step that a write has reached.
    pub async fn step(&self, write: usize) -> Result<Option<Step>, Error> {
        let key = self.key(write);
        let Some(record) = self.store.get(Table::Applied, &key).await? else { return Ok(None) };
        let Stored::One { step } = serde_json::from_slice(&record).map_err(damaged(&key))?;
        Ok(Some(step))
    }

    /// Moves a write on, durably, and says whether it still was at `from`.
    pub async fn advance(&self, write: usize, from: Option<Step>, to: Option<Step>) -> Result<bool, Error> {
        let key = self.key(write);
        let encode = |step: Option<Step>| {
            step.map(|step| serde_json::to_vec(&Stored::One { step })).transpose().map_err(damaged(&key))
        };
        self.store.swap(Table::Applied, &key, encode(from)?.as_deref(), encode(to)?.as_deref()).await
    }

    fn key(&self, write: usize) -> String {
        format!("{}-{write}", self.bundle)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    One { step: Step },
}

fn damaged(key: &str) -> impl Fn(serde_json::Error) -> Error {
    move |cause| Error::Record { table: Table::Applied, key: key.to_owned(), cause }
}
