//! Checks a client's certificate, and explains why a peer's was refused.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
};

use super::pem::Roots;
use super::provider::provider;
use super::validity::Validity;

/// Puts a refused signature algorithm into words. rustls prints lists of raw identifiers.
pub(super) fn explain(error: Error) -> Error {
    const CAUSE: &str = "a certificate in the peer's chain is signed with an unsupported algorithm: \
        use Ed25519, or RSA, P-256, P-384 or P-521 with SHA-256, SHA-384 or SHA-512";
    match error {
        Error::InvalidCertificate(
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => OtherError(Arc::new(std::io::Error::other(CAUSE))).into(),
        other => other,
    }
}

/// Requires a client certificate. One that is itself a root needs no chain here either.
#[derive(Debug)]
pub(super) struct ClientVerifier {
    roots: Arc<Roots>,
    webpki: Arc<dyn ClientCertVerifier>,
}

impl ClientVerifier {
    pub(super) fn new(roots: Arc<Roots>) -> Option<Self> {
        let webpki = WebPkiClientVerifier::builder_with_provider(roots.store.clone(), provider());
        Some(Self { roots, webpki: webpki.build().ok()? })
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.webpki.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if !self.roots.certificates.contains(leaf) {
            return self.webpki.verify_client_cert(leaf, intermediates, now).map_err(explain);
        }
        Validity::of(leaf)?.check(now)?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.webpki.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.webpki.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}
