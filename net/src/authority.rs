//! The run's certificate authority. Its key never leaves memory.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, Issuer, KeyPair, KeyUsagePurpose, SerialNumber,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use time::{Duration, OffsetDateTime};

/// Signs a certificate for each name that the proxy answers for.
pub struct Authority {
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
    servers: Mutex<HashMap<Box<str>, Arc<ServerConfig>>>,
}

/// A key or a certificate could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot make a certificate")]
pub enum AuthorityError {
    Signing(#[from] rcgen::Error),
    Serving(#[from] rustls::Error),
}

impl Authority {
    /// Makes a fresh P-256 authority.
    pub fn generate() -> Result<Self, AuthorityError> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("sandbox run authority", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key)?;
        Ok(Self { certificate, issuer: Issuer::new(params, key), servers: Mutex::default() })
    }

    /// The certificate that clients inside must trust.
    pub fn certificate_pem(&self) -> String {
        self.certificate.pem()
    }

    /// The same certificate, for stores that are not text.
    pub fn certificate_der(&self) -> &[u8] {
        self.certificate.der()
    }

    /// The TLS settings of a server called `name`, which may be an address.
    pub fn server(&self, name: &str) -> Result<Arc<ServerConfig>, AuthorityError> {
        if let Some(server) = self.servers.lock().get(name) {
            return Ok(server.clone());
        }
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("sandbox proxy", vec![name.to_owned()])?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let server = crate::tls::server_config(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;

        let mut servers = self.servers.lock();
        if servers.len() >= KEPT_CERTIFICATES {
            servers.clear();
        }
        servers.insert(name.into(), server.clone());
        Ok(server)
    }
}

fn params(common_name: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    // Stores that outlive a run, such as a browser's, tell authorities apart by name and serial number.
    let serial: [u8; 16] = sandbox_common::random::bytes();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, format!("{common_name} {}", hex::encode(&serial[..4])));
    params.serial_number = Some(SerialNumber::from_slice(&serial));
    let now = OffsetDateTime::now_utc();
    params.not_before = now - Duration::days(2);
    params.not_after = now + Duration::days(365);
    Ok(params)
}

const KEPT_CERTIFICATES: usize = 256;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_p256_which_every_client_takes_and_which_signs_fastest() {
        assert_eq!(Authority::generate().unwrap().issuer.key().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
    }
}
