//! A console's parts.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::StreamExt;
use sandbox_assembly::Access;
use sandbox_state::Table;
use tokio::sync::watch;

use crate::access::{Entrance, Gate};
use crate::guard::Site;
use crate::runs::Runs;
use crate::waiting::Waiting;

/// A console. It works on the tokio runtime of whoever calls it.
pub struct Console {
    pub(crate) site: Site,
    pub(crate) gate: Gate,
    pub(crate) waiting: Waiting,
    pub(crate) runs: Runs,
    pub(crate) access: Access,
    /// Ticks when anything that the page shows may have changed.
    pub(crate) changes: watch::Sender<()>,
}

/// What a [`Console`] shows, and where it keeps things.
pub struct Config {
    /// The store, and the policy with the console's settings.
    pub access: Access,
    pub entrance: Entrance,
    /// This host's state folder.
    pub state: PathBuf,
    /// The folders whose logs are shown.
    pub receipts: Vec<PathBuf>,
    /// Files of the keys that may have signed them. With none, this host's own.
    pub keys: Vec<PathBuf>,
    /// Whether the policy file may count with this digest. It may not if an agent could have written it.
    pub is_accepted: fn(&std::path::Path, &str) -> bool,
}

impl Console {
    /// Starts to follow the queue and the logs, for a page at `address`.
    pub fn open(config: Config, address: SocketAddr) -> io::Result<Arc<Self>> {
        let Config { access, entrance, state, receipts, keys, is_accepted } = config;
        let site = Site::new(access.live.starting().settings.console.url.clone(), address);
        let changes = watch::Sender::new(());
        let mut stored = access.store.watch(&[Table::Approvals, Table::Held]).map_err(io::Error::other)?;
        let tell = changes.clone();
        tokio::spawn(async move {
            while stored.next().await.is_some() {
                tell.send_replace(());
            }
        });
        Ok(Arc::new(Self {
            gate: Gate::new(entrance, &state, site.clone(), access.live.clone(), is_accepted),
            waiting: Waiting::new(access.queue()),
            runs: Runs::follow(receipts, keys, state, changes.clone())?,
            site,
            access,
            changes,
        }))
    }

    /// The page's address.
    pub fn url(&self) -> String {
        self.site.url()
    }

    /// A link that signs its first user in, in place of any earlier one. With a provider there is none.
    pub fn invite(&self) -> Option<String> {
        self.gate.invite()
    }

    /// Tells runs that nobody is here to answer any more.
    pub async fn close(&self) -> Result<(), sandbox_state::Error> {
        self.waiting.leave().await
    }
}
