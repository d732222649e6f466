//! A push that comes compressed as a whole.

use std::io::{self, Read, Write};

use flate2::read::MultiGzDecoder;
use sandbox_policies::call::{Body, Refusal, Spool};
use sha2::{Digest, Sha256};

use super::error::{refusal, too_large};
use super::scratch::Unpacker;
use crate::base::cursor::Cursor;

/// The plain body, on disk. A pack is compressed already, so an honest one grows little.
pub(crate) fn gunzip(body: &Body, unpacker: &Unpacker) -> Result<Body, Refusal> {
    let limit = LEAST_ROOM + 2 * body.length();
    let spool = || {
        let mut plain = MultiGzDecoder::new(Cursor::new(body, 0)).take(limit);
        let (mut file, mut digest) = (tempfile::tempfile_in(&unpacker.folder)?, Sha256::new());
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = plain.read(&mut buffer)? {
            digest.update(&buffer[..length]);
            file.write_all(&buffer[..length])?;
        }
        if plain.limit() == 0 {
            return Err(too_large(format!("unzips to over {} MiB, the limit for its size", limit >> 20)));
        }
        io::Result::Ok(Spool {
            file: file.into(),
            length: limit - plain.limit(),
            sha256: digest.finalize().into(),
        })
    };
    spool().map(Body::Spool).map_err(refusal)
}

const LEAST_ROOM: u64 = 4 << 20;
