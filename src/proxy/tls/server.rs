//! TLS towards the API server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::server::WebPkiClientVerifier;
use rustls::{ServerConfig, SupportedProtocolVersion};

use super::pem::{self, Identity, KeyPairFiles, Roots};
use super::provider::{HAS_BOTH_VERSIONS, provider};
use super::verify::ClientVerifier;
use crate::proxy::reload::{FileError, Watched};
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::Metrics;

pub(crate) struct ServerTlsConfig {
    pub(crate) identity: IdentitySource,
    /// With it, clients must present a certificate from one of these CAs.
    pub(crate) client_ca: Option<PathBuf>,
    pub(crate) versions: &'static [&'static SupportedProtocolVersion],
    /// Missing or bad files make the server unready, and are no error.
    pub(crate) wait_for_files: bool,
}

/// Where the serving certificate and its key are.
pub(crate) enum IdentitySource {
    Files(KeyPairFiles),
    Memory(Arc<Identity>),
    /// Among the files here: the pair with the certificate that the webhook presents.
    Directory(PathBuf),
}

impl From<KeyPairFiles> for ServerTlsConfig {
    fn from(files: KeyPairFiles) -> Self {
        Self {
            identity: IdentitySource::Files(files),
            client_ca: None,
            versions: rustls::DEFAULT_VERSIONS,
            wait_for_files: false,
        }
    }
}

/// The serving identity and the roots for client certificates, as the files now have them.
pub(crate) struct ServerTls {
    /// Without these, the identity is given at the start, or by `set_identity`.
    identity_files: Option<Watched<Identity>>,
    client_roots: Option<Watched<Roots>>,
    versions: &'static [&'static SupportedProtocolVersion],
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    identity: Option<Arc<Identity>>,
    config: Option<Arc<ServerConfig>>,
}

impl ServerTls {
    pub(crate) fn load(config: &ServerTlsConfig) -> Result<Self, FileError> {
        let wait = config.wait_for_files;
        let (identity_files, in_memory) = match &config.identity {
            IdentitySource::Files(files) => (Some(Identity::watch(files, wait)?), None),
            IdentitySource::Memory(identity) => (None, Some(identity.clone())),
            IdentitySource::Directory(_) => (None, None),
        };
        let client_roots = config.client_ca.clone().map(|file| Roots::watch(file, wait));
        let tls = Self {
            identity_files,
            client_roots: client_roots.transpose()?,
            versions: config.versions,
            current: Mutex::default(),
        };
        tls.rebuild(tls.identity_files.as_ref().and_then(Watched::current).or(in_memory));
        Ok(tls)
    }

    /// The settings for a new connection, unless some file is still awaited.
    pub(crate) fn current(&self) -> Option<Arc<ServerConfig>> {
        self.current.locked().config.clone()
    }

    /// Looks at the files again, blocking.
    pub(crate) fn refresh(&self, metrics: &Metrics) {
        let identity = pem::refresh(self.identity_files.as_ref(), "serving", metrics);
        let roots = pem::refresh(self.client_roots.as_ref(), "client_ca", metrics);
        if identity || roots {
            self.rebuild(self.identity_files.as_ref().and_then(Watched::current));
        }
    }

    pub(crate) fn identity(&self) -> Option<Arc<Identity>> {
        self.current.locked().identity.clone()
    }

    pub(crate) fn set_identity(&self, identity: Arc<Identity>) {
        self.rebuild(Some(identity));
    }

    pub(crate) fn verifies_clients(&self) -> bool {
        self.client_roots.is_some()
    }

    /// A new config has a new session cache, so no resumption outlives the old roots.
    fn rebuild(&self, new_identity: Option<Arc<Identity>>) {
        let mut current = self.current.locked();
        current.identity = new_identity.or(current.identity.take());
        current.config = current.identity.as_ref().and_then(|identity| self.build(identity));
    }

    fn build(&self, identity: &Identity) -> Option<Arc<ServerConfig>> {
        let clients = match &self.client_roots {
            Some(roots) => Arc::new(ClientVerifier::new(roots.current()?)?),
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(self.versions)
            .expect(HAS_BOTH_VERSIONS)
            .with_client_cert_verifier(clients)
            .with_cert_resolver(identity.resolver());
        // HTTP/1.1 first: it is all that the API server speaks to a Service, and it is faster.
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec(), b"http/1.0".to_vec()];
        config.ignore_client_order = true;
        Some(Arc::new(config))
    }
}
