//! Signs with this host's key, and gives each key the role that the policy has for it just now.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use jiff::Timestamp;
use parking_lot::Mutex;
use sandbox_policies::{Live, Settings};
use sandbox_receipts::bodies::Bodies;
use sandbox_receipts::{Keys, PublicKey, Trust, TrustedKey};
use sandbox_state::{Notary, Purpose, Role};

pub struct HostNotary {
    live: Arc<Live>,
    keys: Arc<Keys>,
    state: PathBuf,
    /// The key behind each signature that has been checked, since a credential's comes with every call.
    signers: Mutex<HashMap<Vec<u8>, Signer>>,
}

#[derive(Clone)]
struct Signer {
    key: PublicKey,
    /// Whether it is, or was at the time, this host's own.
    is_own: bool,
}

impl HostNotary {
    pub fn new(live: Arc<Live>, keys: Arc<Keys>, state: &Path) -> Self {
        Self { live, keys, state: state.to_owned(), signers: Mutex::default() }
    }

    /// The least that any version of the policy in force grants.
    fn role_of(&self, signer: &Signer, time: Timestamp) -> Option<Role> {
        self.live.versions().map(|policy| role_under(&policy.settings, signer, time)).min()?
    }

    fn find_signer(
        &self,
        purpose: Purpose,
        message: &[u8],
        signature: &str,
        time: Timestamp,
    ) -> Option<Signer> {
        let own = Trust::host(&self.state).unwrap_or_default();
        let policy = self.live.versions().next()?;
        let [approvers, askers] =
            [&policy.settings.approvers, &policy.settings.trusted_keys].map(|it| listed(it));
        let mut known = own.keys().iter().chain(approvers.keys()).chain(askers.keys());
        let key = known.find(|key| key.verify(purpose.as_str(), message, signature))?;
        Some(Signer { key: key.clone(), is_own: own.accepts(key, time) })
    }
}

impl Notary for HostNotary {
    fn sign(&self, purpose: Purpose, message: &[u8]) -> String {
        let current = self.keys.current().and_then(|keys| keys.sync().map(|()| keys));
        let current =
            current.inspect_err(|cause| tracing::warn!("signing with the key from the start: {cause}"));
        current.as_ref().unwrap_or(&self.keys).sign(purpose.as_str(), message)
    }

    fn verify(&self, purpose: Purpose, message: &[u8], signature: &str, time: Timestamp) -> Option<Role> {
        // A request is large, and is checked only a few times.
        if matches!(purpose, Purpose::Approval) {
            return self.role_of(&self.find_signer(purpose, message, signature, time)?, time);
        }
        let statement = [purpose.as_str().as_bytes(), signature.as_bytes(), message].join(&b'\n');
        let known = self.signers.lock().get(&statement).cloned();
        let signer = known.or_else(|| {
            let (signer, mut signers) =
                (self.find_signer(purpose, message, signature, time)?, self.signers.lock());
            if signers.len() >= REMEMBERED {
                signers.clear();
            }
            signers.insert(statement, signer.clone());
            Some(signer)
        })?;
        self.role_of(&signer, time)
    }

    fn role(&self) -> Role {
        let key =
            self.keys.current().map_or_else(|_| self.keys.public().clone(), |keys| keys.public().clone());
        self.role_of(&Signer { key, is_own: true }, Timestamp::now()).unwrap_or(Role::Asker)
    }
}

fn role_under(settings: &Settings, Signer { key, is_own }: &Signer, time: Timestamp) -> Option<Role> {
    let is_in = |keys| listed(keys).accepts(key, time);
    let is_alone =
        settings.approvers.is_empty() && (settings.state.is_none() || settings.trusted_keys.is_empty());
    if is_in(&settings.approvers) || *is_own && is_alone {
        return Some(Role::Approver);
    }
    (*is_own || is_in(&settings.trusted_keys)).then_some(Role::Asker)
}

/// A line that is no key grants nothing. [`check_keys`] names it.
fn listed(keys: &[String]) -> Trust {
    keys.iter().filter_map(|text| text.parse::<TrustedKey>().ok()).collect()
}

/// Fails if one of a policy's keys is not a key. Gives what becomes of bodies.
pub fn check_keys(settings: &Settings) -> anyhow::Result<Bodies> {
    for (list, keys) in [("approvers", &settings.approvers), ("trusted_keys", &settings.trusted_keys)] {
        for text in keys {
            text.parse::<TrustedKey>().map_err(|why| anyhow!("[approvals] {list}: {why}"))?;
        }
    }
    let recipient = |text: &String| text.parse().map_err(|why| anyhow!("[receipts] encrypt_to: {why}"));
    let encrypt_to = settings.encrypt_to.iter().map(recipient).collect::<anyhow::Result<_>>()?;
    Ok(Bodies { kept: !settings.drops_bodies, encrypt_to })
}

const REMEMBERED: usize = 4096;
