//! What a gateway remembers of each agent's last day, since it has no runs that end.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::key_for;
use crate::{Error, Store, Table};

/// Each mark, with the time at which it lapses.
pub type Marks = BTreeMap<String, Timestamp>;

/// Applies `change` to an agent's marks that have not lapsed, atomically. It may be called more than once.
pub async fn change<T>(
    store: &dyn Store,
    agent: &str,
    mut change: impl FnMut(&mut Marks) -> T,
) -> Result<T, Error> {
    let key = key_for(agent);
    let damaged = |cause| Error::Record { table: Table::Marks, key: key.clone(), cause };
    loop {
        let old = store.get(Table::Marks, &key).await?;
        let stored = old.as_deref().map(serde_json::from_slice).transpose().map_err(damaged)?;
        let mut marks = stored.map_or_else(Marks::new, |Stored::One { marks }| marks);
        let now = Timestamp::now();
        marks.retain(|_, lapses| *lapses > now);
        let before = marks.clone();
        let result = change(&mut marks);
        if marks == before {
            return Ok(result);
        }
        let new = serde_json::to_vec(&Stored::One { marks }).map_err(damaged)?;
        if store.swap(Table::Marks, &key, old.as_deref(), Some(&new)).await? {
            return Ok(result);
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    One { marks: Marks },
}
