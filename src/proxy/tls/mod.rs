//! TLS identities, trust roots and their reloading, for both sides of the proxy.

mod client;
#[cfg(feature = "cli")]
mod generate;
mod material;
mod server;
mod verify;

use std::sync::{Arc, LazyLock};

use rustls::CipherSuite;
use rustls::crypto::{CryptoProvider, ring};

pub(crate) use self::client::{ClientTls, ClientTlsConfig};
#[cfg(feature = "cli")]
pub(crate) use self::generate::{Generated, generate};
pub(crate) use self::material::KeyPairFiles;
pub(crate) use self::server::ServerTls;

/// The most encrypted bytes that wait for one socket, and so the size of a large write.
pub(crate) const SEND_BUFFER: usize = 64 << 10;

/// Passed to rustls explicitly, so that a program that embeds this library keeps its own default.
fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange; see docs/operations.md"
        )]
        let mut provider = ring::default_provider();
        // AES-128-GCM is the fastest suite on server CPUs, and is Go's first choice too.
        provider.cipher_suites.sort_by_key(|suite| {
            !matches!(
                suite.suite(),
                CipherSuite::TLS13_AES_128_GCM_SHA256
                    | CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
                    | CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
            )
        });
        Arc::new(provider)
    });
    PROVIDER.clone()
}

const DEFAULT_VERSIONS: &str = "the provider has suites for TLS 1.2 and 1.3";
