//! Certificates and keys, read from PEM files.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, Error, InconsistentKeys, RootCertStore};

use super::provider::provider;
use super::validity::Validity;
use crate::proxy::reload::{Content, FileError, Refresh, Watched};
use crate::proxy::telemetry::Metrics;

/// Where a certificate chain and its private key are.
#[derive(Clone, Debug)]
pub(crate) struct KeyPairFiles {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

/// A certificate chain with the key that matches it.
pub(crate) struct Identity {
    key: Arc<CertifiedKey>,
}

impl Identity {
    pub(super) fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, KeyError> {
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(key) => Ok(Self { key: Arc::new(key) }),
            Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(KeyError::Mismatch),
            Err(Error::InvalidCertificate(error)) => Err(KeyError::Certificate(error)),
            Err(_) => Err(KeyError::Unsupported),
        }
    }

    /// The leaf first.
    pub(crate) fn chain(&self) -> &[CertificateDer<'static>] {
        &self.key.cert
    }

    pub(crate) fn is_valid_for(&self, name: &ServerName<'_>) -> bool {
        let Some(Ok(leaf)) = self.chain().first().map(ParsedCertificate::try_from) else {
            return false;
        };
        rustls::client::verify_server_name(&leaf, name).is_ok()
    }

    pub(super) fn watch(files: &KeyPairFiles, wait: bool) -> Result<Watched<Self>, FileError> {
        Watched::load(vec![files.certificate.clone(), files.key.clone()], Self::parse, wait)
    }

    pub(crate) fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(self.key.clone().into())
    }

    fn parse(files: &[Content]) -> Result<Self, FileError> {
        let (chain_file, key_file) = (&files[0], &files[1]);
        let chain = certificates(chain_file)?;
        let key = private_keys(key_file).next().ok_or_else(|| {
            key_file.error("no unencrypted private key in PEM form (PKCS#1, SEC1 or PKCS#8)")
        })?;
        Self::new(chain, key).map_err(|error| match error {
            KeyError::Mismatch => {
                key_file.error(format!("{error} in {}", chain_file.path.display()))
            }
            KeyError::Unsupported => key_file.error(error),
            KeyError::Certificate(_) => chain_file.error(error),
        })
    }
}

/// Why a chain and a key make no [`Identity`].
#[derive(Debug, thiserror::Error)]
pub(super) enum KeyError {
    #[error("the key does not match the certificate")]
    Mismatch,
    #[error("unsupported key: use RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")]
    Unsupported,
    #[error("not a usable X.509 v3 certificate: {0}")]
    Certificate(CertificateError),
}

/// Certificates that are trusted.
#[derive(Debug)]
pub(super) struct Roots {
    pub(super) store: Arc<RootCertStore>,
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    pub(super) fn watch(file: PathBuf, wait: bool) -> Result<Watched<Self>, FileError> {
        Watched::load(vec![file], Self::parse, wait)
    }

    fn parse(files: &[Content]) -> Result<Self, FileError> {
        let certificates = certificates(&files[0])?;
        let mut store = RootCertStore::empty();
        // As in Go, one odd certificate does not spoil a bundle.
        store.add_parsable_certificates(certificates.iter().cloned());
        if store.is_empty() {
            return Err(files[0].error("no usable X.509 certificate"));
        }
        Ok(Self { store: Arc::new(store), certificates })
    }
}

/// Certificates whose dates go into the metrics.
pub(super) trait HasValidity {
    fn validity(&self) -> Option<Validity>;
}

impl HasValidity for Identity {
    fn validity(&self) -> Option<Validity> {
        Validity::of(self.chain().first()?).ok()
    }
}

impl HasValidity for Roots {
    /// The last to expire counts: during a rotation a bundle holds the old root beside the new.
    fn validity(&self) -> Option<Validity> {
        let all = self.certificates.iter().filter_map(|root| Validity::of(root).ok());
        all.max_by_key(|validity| validity.not_after)
    }
}

/// Reloads the files, updates the metrics labelled `role`, and says whether anything changed.
pub(super) fn refresh<T: HasValidity>(
    watched: Option<&Watched<T>>,
    role: &'static str,
    metrics: &Metrics,
) -> bool {
    let Some(watched) = watched else { return false };
    let refresh = watched.refresh();
    metrics.reload_failures(role).increment((refresh == Refresh::Failed).into());
    if let Some(validity) = watched.current().and_then(|value| value.validity()) {
        validity.report(role, metrics);
    }
    refresh == Refresh::Reloaded
}

pub(super) fn certificates(file: &Content) -> Result<Vec<CertificateDer<'static>>, FileError> {
    match CertificateDer::pem_slice_iter(without_bom(file)).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => {
            Err(file.error("no certificate in PEM form"))
        }
        Ok(certificates) => Ok(certificates),
        Err(_) => Err(file.error("damaged PEM: a block is cut short or is not base64")),
    }
}

/// As in Go, a key's content decides its format, since some programs label PKCS#1 as PKCS#8.
/// The parser's errors are dropped: they can quote the file.
pub(super) fn private_keys(file: &Content) -> impl Iterator<Item = PrivateKeyDer<'static>> {
    let labelled = PrivateKeyDer::pem_slice_iter(without_bom(file)).map_while(Result::ok);
    labelled.filter_map(|key| key.secret_der().to_vec().try_into().ok())
}

fn without_bom(file: &Content) -> &[u8] {
    file.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file.bytes)
}
