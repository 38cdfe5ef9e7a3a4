//! TLS towards a webhook.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::pem::{self, Identity, KeyPairFiles, Roots};
use super::provider::{HAS_BOTH_VERSIONS, provider};
use super::validity::Validity;
use super::verify::explain;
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

    /// The settings for reading a server's certificate, whoever signed it. A resumed session
    /// would show the certificate of an earlier one.
    pub(crate) fn for_inspection(&self) -> Option<Arc<ClientConfig>> {
        let mut config = Arc::unwrap_or_clone(self.current()?);
        config.resumption = Resumption::disabled();
        config.dangerous().set_certificate_verifier(Arc::new(ServerVerifier::new(None)));
        Some(Arc::new(config))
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

/// Verifies a webhook's certificate. Like Go, and unlike webpki, it accepts a leaf that is itself
/// one of the roots. Without roots it accepts any certificate whose key the server holds.
#[derive(Debug)]
struct ServerVerifier {
    roots: Option<Arc<Roots>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerVerifier {
    fn new(roots: Option<Arc<Roots>>) -> Self {
        Self { roots, algorithms: provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(leaf)?;
        if roots.certificates.contains(leaf) {
            // A leaf that is itself a root needs no chain, and may say CA:TRUE.
            Validity::of(leaf)?.check(now)?;
        } else {
            let all = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.store,
                intermediates,
                now,
                all,
            )
            .map_err(explain)?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
