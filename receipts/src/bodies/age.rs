//! Encryption to X25519 recipients. Decrypting is left to the `age` program, which also takes keys that
//! have a passphrase.

#![expect(deprecated, reason = "the crate prefers post-quantum keys, which Debian 12's `age` cannot read")]

use std::io::{self, Write};
use std::panic::catch_unwind;
use std::str::FromStr;

use age::{Encryptor, x25519};
use serde::{Deserialize, Serialize};

/// A public key as `age-keygen` prints it: `age1…`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Recipient(x25519::Recipient);

impl FromStr for Recipient {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let text = typed.trim().to_ascii_lowercase();
        if text.starts_with("age-secret-key") {
            return Err(
                "this is a secret key, which must not be here; `age-keygen -y` prints its public key",
            );
        }
        text.parse().map(Self).map_err(|_| "not an X25519 public key as `age-keygen` prints it (age1…)")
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
        recipient.0.to_string()
    }
}

/// A whole file, which any one of `recipients` can read.
pub fn encrypt(recipients: &[Recipient], plain: &[u8]) -> io::Result<Vec<u8>> {
    // The crate panics at a key of low order, such as one of all zeros.
    let encryptor = catch_unwind(|| Encryptor::with_recipients(recipients.iter().map(|it| &it.0 as _)).ok());
    let unusable = || io::Error::other("a key in `encrypt_to` cannot be encrypted to");
    let mut file = encryptor.ok().flatten().ok_or_else(unusable)?.wrap_output(Vec::new())?;
    file.write_all(plain)?;
    file.finish()
}
