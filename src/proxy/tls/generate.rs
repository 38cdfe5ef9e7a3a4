//! A throwaway CA and a certificate from it, for development.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use super::pem::Identity;
use super::provider::provider;
use crate::proxy::wire::BoxError;
use crate::proxy::{
    atomic_file::{self, Readers},
    reload::FileError,
    tls::pem::KeyPairFiles,
};

/// Makes a CA, and a certificate for `names` that is valid for a year as a server or a client.
/// The CA's key is thrown away, so it can never sign another.
pub(crate) fn generate(names: &[impl AsRef<str>]) -> Result<Generated, GenerateError> {
    let names: Vec<String> = names.iter().map(|name| name.as_ref().to_owned()).collect();
    if let Some(name) = names.iter().find(|name| !is_host(name)) {
        return Err(GenerateError::Name(name.clone()));
    }

    // A name of its own, so that a bundle of several of these CAs is not ambiguous.
    let mut ca = parameters(Vec::new(), &format!("hooktrim CA {:08x}", fastrand::u32(..)))?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

    let mut leaf = parameters(names, "hooktrim")?;
    leaf.is_ca = IsCa::ExplicitNoCa;
    leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    leaf.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    let certificate = leaf.signed_by(&key, &ca)?.pem();
    Ok(Generated { ca: ca.pem(), certificate, key: key.serialize_pem() })
}

/// Three PEM documents.
pub(crate) struct Generated {
    pub(crate) ca: String,
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Generated {
    pub(crate) fn identity(&self) -> Result<Arc<Identity>, BoxError> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        Ok(Identity::new(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?.into())
    }

    /// For a client that trusts only this CA.
    pub(crate) fn client_config(&self) -> Result<ClientConfig, BoxError> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.ca.as_bytes())?)?;
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        Ok(config.with_root_certificates(roots).with_no_client_auth())
    }
}

impl Generated {
    /// The files that `write_to` makes, named as in a Secret from cert-manager.
    pub(crate) const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

    pub(crate) fn write_to(&self, dir: &Path) -> Result<KeyPairFiles, FileError> {
        std::fs::create_dir_all(dir).map_err(|error| FileError::new(dir, error))?;
        let [ca, certificate, key] = Self::FILES.map(|name| dir.join(name));
        for (path, content, readers) in [
            (&ca, &self.ca, Readers::Everyone),
            (&certificate, &self.certificate, Readers::Everyone),
            (&key, &self.key, Readers::Owner),
        ] {
            atomic_file::replace(path, content.as_bytes(), readers)
                .map_err(|error| FileError::new(path, error))?;
        }
        Ok(KeyPairFiles { certificate, key })
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum GenerateError {
    #[error("{0:?} is neither a DNS name nor an IP address")]
    Name(String),
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
}

/// P-256, whose handshakes cost a fraction of P-384's.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn is_host(name: &str) -> bool {
    ServerName::try_from(name.strip_prefix("*.").unwrap_or(name)).is_ok()
}

fn parameters(names: Vec<String>, common_name: &str) -> Result<CertificateParams, rcgen::Error> {
    const HOUR: Duration = Duration::from_secs(3600);
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    // Backdated for peers whose clock is behind.
    parameters.not_before = (SystemTime::now() - HOUR).into();
    parameters.not_after = (SystemTime::now() + 365 * 24 * HOUR).into();
    Ok(parameters)
}
