//! Empty records whose keys begin with the second at which they lapse, so that sweeping a table
//! takes only its keys.

use jiff::Timestamp;

use crate::{Error, Store, Table};

pub fn key(lapses: Timestamp, name: &str) -> String {
    format!("{}-{name}", lapses.as_second())
}

/// Sets a marker, and says whether nobody had set it before.
pub async fn set(store: &dyn Store, table: Table, key: &str) -> Result<bool, Error> {
    store.swap(table, key, None, Some(CONTENTS)).await
}

/// Removes the markers that have lapsed, and gives the keys of the others.
pub async fn sweep(store: &(dyn Store + 'static), table: Table) -> Result<Vec<String>, Error> {
    let now = Timestamp::now().as_second();
    let mut left = Vec::new();
    for key in store.keys(table).await? {
        match key.split_once('-').and_then(|(second, _)| second.parse::<i64>().ok()) {
            Some(lapses) if lapses >= now => left.push(key),
            _ => store.remove(table, &key).await?,
        }
    }
    Ok(left)
}

const CONTENTS: &[u8] = br#"{"version":1}"#;
