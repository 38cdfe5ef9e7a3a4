//! What a server is made from, and every default.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rustls::SupportedProtocolVersion;

use super::backend::Backend;
use super::queue::MaxConcurrency;
use super::rule_source::RuleSource;
use super::tls::{KeyPairFiles, ServerTlsConfig};
use super::wire::BoxError;
use crate::engine::rules::RulePath;

pub(crate) const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(ANY_ADDRESS, 7443);
pub(crate) const DEFAULT_ADMIN_LISTEN: SocketAddr = SocketAddr::new(ANY_ADDRESS, 7080);
/// Long enough for an endpoint to leave its Service.
pub(crate) const DEFAULT_DRAIN_DELAY: Duration = Duration::from_secs(5);
/// The API server never reconnects by itself, so a new replica waits this long for its share.
pub(crate) const DEFAULT_MAX_CONNECTION_AGE: Duration = Duration::from_secs(300);
/// Escapes can swell the API server's largest review to 36 MiB.
pub(crate) const DEFAULT_MAX_BODY: usize = 64 << 20;
/// Half of the memory limit that `wrap` and the chart set.
pub(crate) const DEFAULT_MEMORY_BUDGET: usize = 128 << 20;

pub(crate) const TLS13_ONLY: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];

const ANY_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

pub(crate) struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) admin_listen: SocketAddr,
    pub(crate) admin: AdminConfig,
    pub(crate) tls: ServerTlsConfig,
    /// How long to keep serving once told to stop.
    pub(crate) drain_delay: Duration,
    pub(crate) max_connection_age: Duration,
    pub(crate) exchange: ExchangeConfig,
}

/// What a library's user adds to the admin port.
#[derive(Default)]
pub(crate) struct AdminConfig {
    pub(crate) readiness_checks: Vec<Box<ReadinessCheck>>,
    /// Each gives text to append to /metrics.
    pub(crate) metrics: Vec<Box<dyn Fn() -> String + Send + Sync>>,
}

type ReadinessCheck = dyn Fn() -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

pub(crate) struct ExchangeConfig {
    pub(crate) backend: Backend,
    pub(crate) rules: RuleSource,
    /// In doubt, ask again with the original bytes. Otherwise answer 502.
    pub(crate) resend: bool,
    /// Change nothing, and only measure what would change.
    pub(crate) observe: bool,
    /// How long an answer may be reused, where the rules do not say.
    pub(crate) reuse: Option<Duration>,
    pub(crate) verify: Option<VerifyConfig>,
    /// Where to keep a sample of reviews.
    pub(crate) record: Option<PathBuf>,
    pub(crate) max_concurrency: MaxConcurrency,
    pub(crate) max_body: usize,
    pub(crate) memory_budget: usize,
}

pub(crate) struct VerifyConfig {
    /// Of the reviews, those whose answer is compared with the answer to the other view.
    pub(crate) fraction: f64,
    /// Places in the patched object whose differences do not count.
    pub(crate) ignore: Vec<RulePath>,
    /// Stop hiding where that is shown to change answers.
    pub(crate) suspend: bool,
}

impl Config {
    pub(crate) fn new(identity: KeyPairFiles, backend: Backend) -> Self {
        Self {
            listen: DEFAULT_LISTEN,
            admin_listen: DEFAULT_ADMIN_LISTEN,
            admin: AdminConfig::default(),
            tls: identity.into(),
            drain_delay: DEFAULT_DRAIN_DELAY,
            max_connection_age: DEFAULT_MAX_CONNECTION_AGE,
            exchange: ExchangeConfig {
                backend,
                rules: RuleSource::Fixed(Arc::default()),
                resend: true,
                observe: false,
                reuse: None,
                verify: None,
                record: None,
                max_concurrency: MaxConcurrency::Off,
                max_body: DEFAULT_MAX_BODY,
                memory_budget: DEFAULT_MEMORY_BUDGET,
            },
        }
    }
}
