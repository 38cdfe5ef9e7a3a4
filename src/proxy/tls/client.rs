//! TLS towards a webhook.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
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

    /// The settings for one handshake that shows what the server presents and asks for now. A
    /// resumed session would show neither.
    pub(crate) fn for_a_look(&self) -> Option<(Arc<ClientConfig>, Arc<ObservedIdentity>)> {
        let mut config = Arc::unwrap_or_clone(self.current()?);
        config.resumption = Resumption::disabled();
        let identity = Arc::new(ObservedIdentity {
            inner: config.client_auth_cert_resolver,
            was_asked_for: AtomicBool::new(false),
        });
        config.client_auth_cert_resolver = identity.clone();
        Some((Arc::new(config), identity))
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

/// Our client certificate, or the lack of one, with a note of whether the server asked for it.
#[derive(Debug)]
pub(crate) struct ObservedIdentity {
    inner: Arc<dyn ResolvesClientCert>,
    was_asked_for: AtomicBool,
}

impl ObservedIdentity {
    pub(crate) fn was_asked_for(&self) -> bool {
        self.was_asked_for.load(Ordering::Relaxed)
    }

    pub(crate) fn was_missed(&self) -> bool {
        self.was_asked_for() && !self.inner.has_certs()
    }
}

impl ResolvesClientCert for ObservedIdentity {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked_for.store(true, Ordering::Relaxed);
        self.inner.resolve(issuers, schemes)
    }

    fn has_certs(&self) -> bool {
        self.inner.has_certs()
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
