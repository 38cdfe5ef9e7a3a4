//! TLS towards the API server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;

use super::pem::{self, Identity, KeyPairFiles, Roots};
use super::provider::{HAS_BOTH_VERSIONS, provider};
use super::verify::ClientVerifier;
use crate::proxy::reload::{FileError, Watched};
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::Metrics;

/// The serving identity and the roots for client certificates, as the files now have them.
pub(crate) struct ServerTls {
    identity: Watched<Identity>,
    client_roots: Option<Watched<Roots>>,
    config: Mutex<Option<Arc<ServerConfig>>>,
}

impl ServerTls {
    /// With `wait`, missing or bad files are no error.
    pub(crate) fn load(
        identity: &KeyPairFiles,
        client_ca: Option<PathBuf>,
        wait: bool,
    ) -> Result<Self, FileError> {
        let tls = Self {
            identity: Identity::watch(identity, wait)?,
            client_roots: client_ca.map(|file| Roots::watch(file, wait)).transpose()?,
            config: Mutex::default(),
        };
        *tls.config.locked() = tls.build();
        Ok(tls)
    }

    /// The settings for a new connection, unless some file is still awaited.
    pub(crate) fn current(&self) -> Option<Arc<ServerConfig>> {
        self.config.locked().clone()
    }

    /// Looks at the files again, blocking.
    pub(crate) fn refresh(&self, metrics: &Metrics) {
        let identity = pem::refresh(Some(&self.identity), "serving", metrics);
        let roots = pem::refresh(self.client_roots.as_ref(), "client_ca", metrics);
        if identity || roots {
            // A new config has a new session cache, so no resumption outlives the old roots.
            *self.config.locked() = self.build();
        }
    }

    fn build(&self) -> Option<Arc<ServerConfig>> {
        let clients = match &self.client_roots {
            Some(roots) => Arc::new(ClientVerifier::new(roots.current()?)?),
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect(HAS_BOTH_VERSIONS)
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self.identity.current()?.resolver());
        // HTTP/1.1 first: it is all that the API server speaks to a Service, and it is faster.
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec(), b"http/1.0".to_vec()];
        config.ignore_client_order = true;
        Some(Arc::new(config))
    }
}
