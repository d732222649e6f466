//! The flags of the commands that listen.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use sandbox_net::tls::server_config_from_files;

#[derive(clap::Args)]
pub struct TlsArgs {
    /// The certificate chain to serve TLS with, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// TLS ends at a proxy in front
    #[arg(long)]
    pub behind_tls_proxy: bool,
}

impl TlsArgs {
    /// Whether clients come by TLS, wherever that ends.
    pub fn is_used(&self) -> bool {
        self.tls_cert.is_some() || self.behind_tls_proxy
    }

    /// Fails if clients would reach `address` in the clear over a network.
    pub fn require_for(&self, address: SocketAddr) -> anyhow::Result<()> {
        ensure!(
            address.ip().is_loopback() || self.is_used(),
            "{address} is not loopback, and credentials must not cross a network in the clear: add --tls-cert and \
             --tls-key, or --behind-tls-proxy if TLS ends at a proxy in front"
        );
        Ok(())
    }

    /// The settings to serve TLS with, if it ends here.
    pub fn config(&self) -> io::Result<Option<Arc<rustls::ServerConfig>>> {
        let files = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        files.map(|(chain, key)| server_config_from_files(chain, key)).transpose()
    }
}

/// Reads `--listen`.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    port.map(|port| ([127, 0, 0, 1], port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "expected PORT or IP:PORT, such as 0.0.0.0:8377")
}
