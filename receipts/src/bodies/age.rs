//! Encryption to X25519 recipients, as c2sp.org/age specifies it. Decrypting is left to the `age` program.
//!
//! The `age` crate would add some eighty others to the process that holds the token. Every primitive here
//! is `ring`'s, and the end-to-end tests decrypt the result with the reference implementation.

use std::fmt;
use std::io;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use bech32::primitives::decode::CheckedHrpstring;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral};
use ring::error::Unspecified;
use ring::rand::SystemRandom;
use ring::{hkdf, hmac};
use sandbox_common::random;
use serde::{Deserialize, Serialize};

/// A public key as `age-keygen` prints it: `age1…`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Recipient {
    text: String,
    key: [u8; 32],
}

impl FromStr for Recipient {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let text = typed.trim().to_ascii_lowercase();
        if text.starts_with("age-secret-key") {
            return Err(
                "this is a secret key, which must not be here; `age-keygen -y` prints its public key",
            );
        }
        let decoded =
            CheckedHrpstring::new::<bech32::Bech32>(&text).ok().filter(|it| it.hrp().as_str() == "age");
        let key = decoded.and_then(|it| Vec::from_iter(it.byte_iter()).try_into().ok());
        Ok(Self { key: key.ok_or("not an X25519 public key as `age-keygen` prints it (age1…)")?, text })
    }
}

impl TryFrom<String> for Recipient {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Recipient> for String {
    fn from(recipient: Recipient) -> Self {
        recipient.text
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// A whole file, which any one of `recipients` can read.
pub fn encrypt(recipients: &[Recipient], plain: &[u8]) -> io::Result<Vec<u8>> {
    seal(recipients, plain)
        .map_err(|Unspecified| io::Error::other("a key in `encrypt_to` cannot be encrypted to"))
}

fn seal(recipients: &[Recipient], plain: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let (file_key, nonce) = (random::bytes::<16>(), random::bytes::<16>());
    let stanzas: String = recipients.iter().map(|it| stanza(it, file_key)).collect::<Result<_, _>>()?;
    let header = format!("age-encryption.org/v1\n{stanzas}---");
    let mac_key: hmac::Key = extract(&[], &file_key).expand(&[b"header"], hmac::HMAC_SHA256)?.into();
    let mac = BASE64.encode(hmac::sign(&mac_key, header.as_bytes()));
    let mut file = [format!("{header} {mac}\n").as_bytes(), &nonce].concat();

    let key = cipher(&nonce, &file_key, b"payload")?;
    let chunks = plain.len().div_ceil(CHUNK).max(1);
    for index in 0..chunks {
        let mut nonce = [0; 12];
        nonce[3..11].copy_from_slice(&(index as u64).to_be_bytes());
        nonce[11] = u8::from(index + 1 == chunks);
        let mut chunk = plain[index * CHUNK..plain.len().min((index + 1) * CHUNK)].to_vec();
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut chunk)?;
        file.append(&mut chunk);
    }
    Ok(file)
}

/// The file's key, wrapped for one recipient.
fn stanza(recipient: &Recipient, file_key: [u8; 16]) -> Result<String, Unspecified> {
    let secret = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new())?;
    let share = secret.compute_public_key()?;
    let salt = [share.as_ref(), &recipient.key].concat();
    let derive = |shared: &[u8]| cipher(&salt, shared, b"age-encryption.org/v1/X25519");
    let key = agree_ephemeral(secret, &UnparsedPublicKey::new(&X25519, recipient.key), derive)??;
    let mut wrapped = file_key.to_vec();
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key([0; 12]), Aad::empty(), &mut wrapped)?;
    Ok(format!("-> X25519 {}\n{}\n", BASE64.encode(share), BASE64.encode(wrapped)))
}

fn cipher(salt: &[u8], secret: &[u8], label: &[u8]) -> Result<LessSafeKey, Unspecified> {
    Ok(LessSafeKey::new(UnboundKey::from(extract(salt, secret).expand(&[label], &CHACHA20_POLY1305)?)))
}

fn extract(salt: &[u8], secret: &[u8]) -> hkdf::Prk {
    hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(secret)
}

const CHUNK: usize = 64 << 10;
