//! Ed25519 keys and signed notes, in the forms of c2sp.org/signed-note.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use sandbox_common::random;
use secrecy::{ExposeSecret, SecretBox, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A key that checks signatures. As text it is `NAME+ID+BASE64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey {
    name: String,
    bytes: [u8; 32],
}

impl PublicKey {
    /// Whether `signature` came from [`crate::Keys::sign`] with this key, context and message.
    pub fn verify(&self, context: &str, message: &[u8], signature: &str) -> bool {
        self.verify_text(&statement(context, message), signature)
    }

    /// Eight hex digits that tell keys apart for people. They are too few to trust a key by.
    pub fn id(&self) -> String {
        hex::encode(self.short_hash())
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The text of a note that this key, and no other, has signed.
    pub(crate) fn open_note<'a>(&self, note: &'a str) -> Option<&'a str> {
        let (text, signature_line) = note.split_at(note.rfind("\n\n")? + 1);
        let signature = signature_line.strip_prefix("\n— ")?.strip_prefix(&self.name)?.strip_prefix(' ')?;
        self.verify_text(text, signature.strip_suffix('\n')?).then_some(text)
    }

    fn verify_text(&self, text: &str, signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, self.bytes);
        let signature = BASE64_STANDARD.decode(signature).unwrap_or_default();
        signature
            .strip_prefix(&self.short_hash())
            .is_some_and(|bytes| key.verify(text.as_bytes(), bytes).is_ok())
    }

    fn short_hash(&self) -> [u8; 4] {
        let hash =
            Sha256::new_with_prefix(&self.name).chain_update([b'\n', ALGORITHM]).chain_update(self.bytes);
        let hash = hash.finalize();
        [hash[0], hash[1], hash[2], hash[3]]
    }

    /// Both halves of a key are written alike, and differ in `bytes`.
    fn spell(&self, bytes: &[u8; 32]) -> String {
        format!("{}+{}+{}", self.name, self.id(), BASE64_STANDARD.encode([&[ALGORITHM], &bytes[..]].concat()))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.spell(&self.bytes))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with(PRIVATE) {
            return Err(
                "this is a signing key, which must stay secret; `sandbox keys public` prints its public key",
            );
        }
        let (name, id, bytes) = split(text).ok_or("not a public key as `sandbox keys public` prints it")?;
        let key = Self { name: name.to_owned(), bytes };
        if key.id().eq_ignore_ascii_case(id) { Ok(key) } else { Err(DAMAGED) }
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

/// A key that signs. It has no `Debug` or `Display`, so it cannot be printed by accident.
pub struct SigningKey {
    pub public: PublicKey,
    pair: Ed25519KeyPair,
    seed: SecretBox<[u8; 32]>,
}

impl SigningKey {
    pub fn generate(name: &str) -> Self {
        Self::from_seed(name, random::bytes()).expect("any 32 bytes are a seed")
    }

    /// The key as text: `PRIVATE+KEY+NAME+ID+BASE64`.
    pub fn export(&self) -> SecretString {
        format!("{PRIVATE}{}", self.public.spell(self.seed.expose_secret())).into()
    }

    /// The key's id and its signature of `text`, in base64.
    pub fn sign(&self, text: &str) -> String {
        BASE64_STANDARD.encode([&self.public.short_hash(), self.pair.sign(text.as_bytes()).as_ref()].concat())
    }

    /// The signed note of `text`, which ends in a line feed.
    pub fn note(&self, text: &str) -> String {
        format!("{text}\n— {} {}\n", self.public.name, self.sign(text))
    }

    fn from_seed(name: &str, seed: [u8; 32]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).ok()?;
        let public = PublicKey { name: name.to_owned(), bytes: pair.public_key().as_ref().try_into().ok()? };
        Some(Self { public, pair, seed: SecretBox::new(Box::new(seed)) })
    }
}

impl FromStr for SigningKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.strip_prefix(PRIVATE).and_then(split);
        let (name, id, seed) =
            parts.ok_or("not a signing key as `sandbox keys generate` prints it (PRIVATE+KEY+…)")?;
        Self::from_seed(name, seed).filter(|key| key.public.id().eq_ignore_ascii_case(id)).ok_or(DAMAGED)
    }
}

/// What the host key signs for `message`. The context keeps one use from passing for another.
pub fn statement(context: &str, message: &[u8]) -> String {
    format!("sandbox/v1/{context}\n{}\n", BASE64_STANDARD.encode(Sha256::digest(message)))
}

/// The name, the id and the bytes of a key in text.
fn split(text: &str) -> Option<(&str, &str, [u8; 32])> {
    let (name, rest) = text.split_once('+')?;
    let (id, encoded) = rest.split_once('+')?;
    let bytes = BASE64_STANDARD.decode(encoded).ok()?.strip_prefix(&[ALGORITHM])?.try_into().ok()?;
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic())).then_some((name, id, bytes))
}

/// The byte that stands for Ed25519.
const ALGORITHM: u8 = 1;
const PRIVATE: &str = "PRIVATE+KEY+";
const DAMAGED: &str = "the key does not match its own id: part of it was changed or lost in copying";
