//! The order to end the processes of an agent that is suspended.

use std::time::Duration;

use crate::{Admission, EVERYONE, Error, Store, Table, key_for};

/// Gives the order or takes it back. It holds only while the agent is suspended.
pub async fn order(store: &(dyn Store + 'static), agent: &str, is_given: bool) -> Result<(), Error> {
    let key = key_for(agent);
    if is_given {
        store.swap(Table::Endings, &key, None, Some(br#"{"version":1}"#)).await.map(drop)
    } else {
        store.remove(Table::Endings, &key).await
    }
}

/// Returns once this agent's processes are to end. While the store is down, its calls are refused anyway.
pub async fn ordered(store: &dyn Store, agent: &str) {
    while !is_ordered(store, agent).await.unwrap_or(false) {
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn is_ordered(store: &dyn Store, agent: &str) -> Result<bool, Error> {
    Ok(store.admit(agent, None).await? == Admission::Suspended
        && (store.get(Table::Endings, &key_for(agent)).await?.is_some()
            || store.get(Table::Endings, &key_for(EVERYONE)).await?.is_some()))
}

const INTERVAL: Duration = Duration::from_secs(1);
