//! The cryptography behind rustls.

use std::sync::{Arc, LazyLock};

use rustls::CipherSuite;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

/// Passed to rustls explicitly, so that a program that embeds this library keeps its own default.
pub(super) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let mut provider = aws_lc_rs::default_provider();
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

/// Why choosing protocol versions cannot fail.
pub(super) const HAS_BOTH_VERSIONS: &str = "the provider has suites for TLS 1.2 and 1.3";
