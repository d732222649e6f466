//! The checks that GitHub documents for an App's JSON Web Token.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::Value;

use crate::message::Request;

pub const APP_ID: &str = "4711";

/// `public_key` is a PKCS#1 key in base64.
pub fn check(request: &Request, public_key: &str) -> Result<(), &'static str> {
    const UNREADABLE: &str = "A JSON web token could not be decoded";
    let token =
        request.header("authorization").and_then(|value| value.strip_prefix("Bearer ")).ok_or(UNREADABLE)?;
    let (signed, signature) = token.rsplit_once('.').ok_or(UNREADABLE)?;
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).map_err(|_| UNREADABLE);
    let object = |part| serde_json::from_slice::<Value>(&decode(part)?).map_err(|_| UNREADABLE);
    let (header, claims) = signed.split_once('.').ok_or(UNREADABLE)?;
    let (header, claims) = (object(header)?, object(claims)?);

    let key = UnparsedPublicKey::new(
        &RSA_PKCS1_2048_8192_SHA256,
        BASE64_STANDARD.decode(public_key).unwrap_or_default(),
    );
    if header["alg"] != "RS256" || key.verify(signed.as_bytes(), &decode(signature)?).is_err() {
        return Err(UNREADABLE);
    }
    let now = Timestamp::now().as_second();
    match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
        _ if claims["iss"].to_string().trim_matches('"') != APP_ID => {
            Err("'Issuer' claim ('iss') names no App")
        }
        (issued, _) if issued.is_none_or(|issued| issued > now) => {
            Err("'Issued at' claim ('iat') must be in the past")
        }
        (_, Some(expiry)) if (now + 1..=now + 600).contains(&expiry) => Ok(()),
        _ => Err("'Expiration time' claim ('exp') must be within the next ten minutes"),
    }
}
