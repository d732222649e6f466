//! A certificate authority that vouches for whichever name a client asks for.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

/// The authority, with the certificate that each host shows.
#[derive(Debug)]
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    shown: Mutex<HashMap<String, Arc<CertifiedKey>>>,
}

impl Authority {
    pub fn generate() -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Stand-in authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(
                params,
                KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
            )?,
            shown: Mutex::default(),
        })
    }

    /// The authority's own certificate.
    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// A new certificate for a host, followed by its key.
    pub fn pem_for(&self, host: &str) -> anyhow::Result<String> {
        let (certificate, key) = self.issue(host)?;
        Ok(certificate.pem() + &key.serialize_pem())
    }

    /// Makes a host show a certificate that nobody vouches for.
    pub fn distrust(&self, host: &str) -> anyhow::Result<()> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = CertificateParams::new([host.into()])?.self_signed(&key)?;
        self.show(host, (certificate, key)).map(drop)
    }

    fn issue(&self, host: &str) -> anyhow::Result<(rcgen::Certificate, KeyPair)> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::new([host.into()])?;
        params.use_authority_key_identifier_extension = true;
        Ok((params.signed_by(&key, &self.issuer)?, key))
    }

    fn show(
        &self,
        host: &str,
        (certificate, key): (rcgen::Certificate, KeyPair),
    ) -> anyhow::Result<Arc<CertifiedKey>> {
        let certified =
            Arc::new(CertifiedKey::new(vec![certificate.into()], any_supported_type(&key.into())?));
        self.shown.lock().insert(host.into(), Arc::clone(&certified));
        Ok(certified)
    }
}

impl ResolvesServerCert for Authority {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let host = hello.server_name()?;
        let known = self.shown.lock().get(host).cloned();
        known.or_else(|| self.show(host, self.issue(host).ok()?).ok())
    }
}
