//! Who signs a log, and what they sign.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::merkle::Tree;
use crate::note::SigningKey;
use crate::{Keys, PublicKey, RunId, Summary};

/// The keys behind a log. The host key signs only the run key, which signs the checkpoints and is
/// forgotten when the run ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signer {
    pub run: String,
    pub host_key: PublicKey,
    pub run_key: PublicKey,
    /// The host key's signature of the run key.
    pub endorsement: String,
}

impl Signer {
    /// Makes and endorses the key of a new run.
    pub(crate) fn generate(run: RunId, keys: &Keys) -> (Self, SigningKey) {
        let run = run.to_string();
        let key = SigningKey::generate(&origin(&run));
        let endorsement = keys.sign(ENDORSEMENT, key.public.to_string().as_bytes());
        (Self { run, host_key: keys.public().clone(), run_key: key.public.clone(), endorsement }, key)
    }

    /// Whether the host key vouches for the run key, as the key of this very run.
    pub(crate) fn is_endorsed(&self) -> bool {
        self.run_key.name() == origin(&self.run)
            && self.host_key.verify(ENDORSEMENT, self.run_key.to_string().as_bytes(), &self.endorsement)
    }
}

impl Summary {
    pub(crate) fn of(run: &str, tree: &Tree) -> Self {
        Self { run: run.to_owned(), size: tree.size(), root: BASE64_STANDARD.encode(tree.root()) }
    }

    /// The text of the checkpoint, as c2sp.org/tlog-checkpoint has it.
    pub(crate) fn text(&self) -> String {
        format!("{}\n{}\n{}\n", origin(&self.run), self.size, self.root)
    }
}

/// What stands between the type and the chain hash of a checkpoint's line. No later signature covers
/// the last checkpoint, so only this one spelling is accepted.
pub fn note_member(note: &str) -> String {
    format!(r#","note":{}"#, serde_json::Value::from(note))
}

fn origin(run: &str) -> String {
    format!("sandbox/run/{run}")
}

const ENDORSEMENT: &str = "run-key";
