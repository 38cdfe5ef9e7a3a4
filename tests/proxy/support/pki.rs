//! Certificates, made afresh for each test.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        Self(CertifiedIssuer::self_signed(authority(&[]), new_key()).unwrap())
    }

    pub fn intermediate(&self) -> Self {
        let key = new_key();
        Self(CertifiedIssuer::signed_by(authority(&[]), key, &self.0).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str) -> Pair {
        self.issue_until(name, 2100)
    }

    pub fn issue_until(&self, name: &str, year: i32) -> Pair {
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = new_key();
        Pair { chain: parameters.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }
}

/// A certificate chain and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub chain: String,
    pub key: String,
}

impl Pair {
    /// What `openssl req -x509` makes: a leaf that says CA:TRUE.
    pub fn self_signed(name: &str, until_year: i32) -> Self {
        let mut parameters = authority(&[name]);
        parameters.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        let key = new_key();
        Self { chain: parameters.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn leaf(&self) -> CertificateDer<'static> {
        certificates(&self.chain).remove(0)
    }

    pub fn files(&self) -> [(&'static str, &str); 2] {
        [("tls.crt", &self.chain), ("tls.key", &self.key)]
    }

    /// Serves this pair. With `clients`, it wants a certificate from them.
    pub fn server_config(&self, clients: Option<&Authority>) -> ServerConfig {
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
            let roots = roots(&clients.pem()).into();
            WebPkiClientVerifier::builder_with_provider(roots, provider()).build().unwrap()
        });
        self.server_config_with(verifier)
    }

    /// Asks for a certificate from `clients`, and finishes the handshake without one too.
    pub fn lenient_server_config(&self, clients: &Authority) -> ServerConfig {
        let roots = roots(&clients.pem()).into();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider());
        self.server_config_with(verifier.allow_unauthenticated().build().unwrap())
    }

    fn server_config_with(&self, verifier: Arc<dyn ClientCertVerifier>) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let builder = builder.with_client_cert_verifier(verifier);
        builder.with_single_cert(certificates(&self.chain), self.private_key()).unwrap()
    }

    fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()
    }
}

pub fn client_config(trusted: &str, identity: Option<&Pair>) -> ClientConfig {
    client_config_for(rustls::DEFAULT_VERSIONS, trusted, identity)
}

pub fn client_config_for(
    versions: &[&'static rustls::SupportedProtocolVersion],
    trusted: &str,
    identity: Option<&Pair>,
) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(provider()).with_protocol_versions(versions);
    let builder = builder.unwrap().with_root_certificates(roots(trusted));
    let mut config = match identity {
        Some(pair) => {
            builder.with_client_auth_cert(certificates(&pair.chain), pair.private_key()).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    // A resumed session would not show the server's current certificate.
    config.resumption = rustls::client::Resumption::disabled();
    config
}

/// A directory that changes as the kubelet changes a mounted Secret or ConfigMap.
pub struct Mount(tempfile::TempDir);

impl Mount {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let mount = Self(tempfile::tempdir().unwrap());
        mount.swap(files);
        mount
    }

    pub fn swap(&self, files: &[(&str, &str)]) {
        let dir = self.0.path();
        let version = format!("..{:016x}", fastrand::u64(..));
        fs::create_dir(dir.join(&version)).unwrap();
        for (name, content) in files {
            fs::write(dir.join(&version).join(name), content).unwrap();
            if !dir.join(name).is_symlink() {
                symlink(Path::new("..data").join(name), dir.join(name)).unwrap();
            }
        }
        symlink(version, dir.join("..data_tmp")).unwrap();
        fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn authority(names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
    let mut parameters = CertificateParams::new(names).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, format!("CA {}", fastrand::u64(..)));
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}

fn roots(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem));
    roots
}

#[allow(deprecated, reason = "the provider that the proxy is built with")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
