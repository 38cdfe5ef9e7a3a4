//! TLS towards the API server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::server::{ResolvesServerCert, ResolvesServerCertUsingSni, WebPkiClientVerifier};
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
    Directory(TlsDirConfig),
}

pub(crate) struct TlsDirConfig {
    pub(crate) dir: PathBuf,
    /// The webhook needs no client certificate, even if it asks for one.
    pub(crate) no_client_auth: bool,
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
    identity: ServingIdentity,
    client_roots: Option<Watched<Roots>>,
    versions: &'static [&'static SupportedProtocolVersion],
    current: Mutex<Option<Arc<ServerConfig>>>,
}

enum ServingIdentity {
    Files(Watched<Identity>),
    Fixed(Arc<dyn ResolvesServerCert>),
}

impl ServerTls {
    pub(crate) fn load(config: &ServerTlsConfig) -> Result<Self, FileError> {
        let wait = config.wait_for_files;
        let identity = match &config.identity {
            IdentitySource::Files(files) => ServingIdentity::Files(Identity::watch(files, wait)?),
            IdentitySource::Memory(identity) => ServingIdentity::Fixed(identity.resolver()),
            // It is empty, since each connection is given its own pair.
            IdentitySource::Directory(_) => {
                ServingIdentity::Fixed(Arc::new(ResolvesServerCertUsingSni::new()))
            }
        };
        let client_roots = match &config.client_ca {
            Some(file) => Some(Roots::watch(file.clone(), wait)?),
            None => None,
        };
        let tls =
            Self { identity, client_roots, versions: config.versions, current: Mutex::default() };
        *tls.current.locked() = tls.build();
        Ok(tls)
    }

    /// The settings for a new connection, unless some file is still awaited.
    pub(crate) fn current(&self) -> Option<Arc<ServerConfig>> {
        self.current.locked().clone()
    }

    /// Looks at the files again, blocking.
    pub(crate) fn refresh(&self, metrics: &Metrics) {
        let identity = match &self.identity {
            ServingIdentity::Files(files) => pem::refresh(Some(files), "serving", metrics),
            ServingIdentity::Fixed(_) => false,
        };
        let roots = pem::refresh(self.client_roots.as_ref(), "client_ca", metrics);
        if identity || roots {
            *self.current.locked() = self.build();
        }
    }

    pub(crate) fn verifies_clients(&self) -> bool {
        self.client_roots.is_some()
    }

    /// A new config has a new session cache, so no resumption outlives the old roots.
    fn build(&self) -> Option<Arc<ServerConfig>> {
        let identity = match &self.identity {
            ServingIdentity::Files(files) => files.current()?.resolver(),
            ServingIdentity::Fixed(identity) => identity.clone(),
        };
        let clients = match &self.client_roots {
            Some(roots) => Arc::new(ClientVerifier::new(roots.current()?)?),
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(self.versions)
            .expect(HAS_BOTH_VERSIONS)
            .with_client_cert_verifier(clients)
            .with_cert_resolver(identity);
        // HTTP/1.1 first: it is all that the API server speaks to a Service, and it is faster.
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec(), b"http/1.0".to_vec()];
        config.ignore_client_order = true;
        Some(Arc::new(config))
    }
}
