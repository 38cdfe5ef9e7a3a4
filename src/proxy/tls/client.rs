//! TLS towards a webhook.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::ClientConfig;

use super::pem::{self, Identity, KeyPairFiles, Roots};
use super::provider::{HAS_BOTH_VERSIONS, provider};
use super::verify::ServerVerifier;
use crate::proxy::reload::{FileError, Watched};
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::Metrics;

#[derive(Clone, Debug, Default)]
pub(crate) struct ClientTlsConfig {
    /// The roots to trust. Without them the server is not verified.
    pub(crate) ca: Option<PathBuf>,
    /// A client certificate to present.
    pub(crate) identity: Option<KeyPairFiles>,
}

/// A client's roots and identity, as the files now have them.
pub(crate) struct ClientTls {
    roots: Option<Watched<Roots>>,
    identity: Option<Watched<Identity>>,
    config: Mutex<Option<Arc<ClientConfig>>>,
}

impl ClientTls {
    /// With `wait`, missing or bad files are no error.
    pub(crate) fn load(files: &ClientTlsConfig, wait: bool) -> Result<Self, FileError> {
        let tls = Self {
            roots: files.ca.clone().map(|file| Roots::watch(file, wait)).transpose()?,
            identity: files
                .identity
                .as_ref()
                .map(|pair| Identity::watch(pair, wait))
                .transpose()?,
            config: Mutex::default(),
        };
        *tls.config.locked() = tls.build();
        Ok(tls)
    }

    /// The settings for a new connection, unless some file is still awaited.
    pub(crate) fn current(&self) -> Option<Arc<ClientConfig>> {
        self.config.locked().clone()
    }

    /// Looks at the files again, blocking, and says whether the settings changed.
    pub(crate) fn refresh(&self, metrics: &Metrics) -> bool {
        let roots = pem::refresh(self.roots.as_ref(), "upstream_ca", metrics);
        let identity = pem::refresh(self.identity.as_ref(), "upstream_client", metrics);
        if roots || identity {
            *self.config.locked() = self.build();
        }
        roots || identity
    }

    fn build(&self) -> Option<Arc<ClientConfig>> {
        let roots = match &self.roots {
            Some(roots) => Some(roots.current()?),
            None => None,
        };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect(HAS_BOTH_VERSIONS)
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(ServerVerifier::new(roots)));
        let mut config = match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.current()?.resolver()),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Some(Arc::new(config))
    }
}
