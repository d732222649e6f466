//! Adds trusted certificates to a keystore in the JKS format, which every Java reads.

use sha1::{Digest, Sha1};

/// The entries of a store, as they are in its file.
#[derive(Default)]
pub struct Keystore {
    count: u32,
    entries: Vec<u8>,
}

impl Keystore {
    /// `None` if the file has another format.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let (count, rest) = file.strip_prefix(MAGIC_AND_VERSION)?.split_first_chunk()?;
        let (entries, _checksum) = rest.split_last_chunk::<20>()?;
        Some(Self { count: u32::from_be_bytes(*count), entries: entries.to_vec() })
    }

    /// Adds certificates in DER, under names that start with `prefix`.
    pub fn with(mut self, prefix: &str, certificates: &[Vec<u8>]) -> Self {
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        for certificate in certificates {
            let (alias, date) = (text(&format!("{prefix}-{}", self.count)), [0; 8]);
            let length = (certificate.len() as u32).to_be_bytes();
            self.entries
                .extend([TRUSTED_CERTIFICATE, &alias, &date, &text("X.509"), &length, certificate].concat());
            self.count = self.count.saturating_add(1);
        }
        self
    }

    /// The file, under the customary password.
    pub fn into_bytes(self) -> Vec<u8> {
        let count = self.count.to_be_bytes();
        let mut checksum = Sha1::new();
        "changeit".encode_utf16().for_each(|unit| checksum.update(unit.to_be_bytes()));
        [SALT, MAGIC_AND_VERSION, &count, &self.entries].into_iter().for_each(|part| checksum.update(part));
        [MAGIC_AND_VERSION, &count, &self.entries, &checksum.finalize()].concat()
    }
}

const MAGIC_AND_VERSION: &[u8] = &[0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const TRUSTED_CERTIFICATE: &[u8] = &[0, 0, 0, 2];
/// The format fixes these words.
const SALT: &[u8] = b"Mighty Aphrodite";
