//! The queue of approvals, signed with this host's key.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use anyhow::anyhow;
use parking_lot::Mutex;
use sandbox_policies::Settings;
use sandbox_receipts::{Keys, PublicKey, Trust};
use sandbox_state::approvals::Notary;
use sandbox_state::{Approvals, Store};

/// The queue in `store`. This host's other keys are in `state`.
pub fn open_queue(
    settings: &Settings,
    state: &Path,
    store: Arc<dyn Store>,
    keys: Arc<Keys>,
) -> anyhow::Result<Approvals> {
    let parse = |text: &String| text.trim().parse().map_err(|why| anyhow!("[approvals] trusted_keys: {why}"));
    let mut trusted = settings.trusted_keys.iter().map(parse).collect::<anyhow::Result<Vec<_>>>()?;
    trusted.push(keys.public().clone());
    let notary =
        HostNotary { keys, state: state.to_owned(), trusted, own: Mutex::default(), synced: Once::new() };
    Ok(Approvals::new(store, Arc::new(notary)))
}

struct HostNotary {
    keys: Arc<Keys>,
    state: PathBuf,
    trusted: Vec<PublicKey>,
    /// This host's other keys. They are read again on a miss, as a rotation may have added one.
    own: Mutex<Trust>,
    synced: Once,
}

impl Notary for HostNotary {
    fn sign(&self, message: &[u8]) -> String {
        self.synced.call_once(|| {
            if let Err(cause) = self.keys.sync() {
                tracing::warn!("approvals may not survive a loss of power: {cause}");
            }
        });
        self.keys.sign(CONTEXT, message)
    }

    fn verify(&self, message: &[u8], signature: &str) -> bool {
        let any_of = |keys: &[PublicKey]| keys.iter().any(|key| key.verify(CONTEXT, message, signature));
        if any_of(&self.trusted) || any_of(self.own.lock().keys()) {
            return true;
        }
        let mut own = self.own.lock();
        *own = Trust::host(&self.state).unwrap_or_default();
        any_of(own.keys())
    }
}

const CONTEXT: &str = "approval";
