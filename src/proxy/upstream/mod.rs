//! An HTTP/1.1 client for one webhook or function.

mod error;
mod pool;
mod stream;
mod target;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::request::Parts;
use http::{Response, Uri};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

pub(crate) use self::error::{SetupError, UpstreamError};
use self::pool::Pool;
pub(crate) use self::pool::Retry;
use self::target::Target;
pub(crate) use self::target::{AskedName, Presented, UpstreamConfig, is_loopback};
use crate::proxy::sync::Locked;
use crate::proxy::telemetry::Metrics;
use crate::proxy::wire::Payload;

pub(crate) struct Upstream {
    target: Arc<Target>,
    pools: Mutex<HashMap<Option<AskedName>, Arc<Pool>>>,
    /// Whether the last probe that had an answer found it up.
    was_up: AtomicBool,
}

/// Clients choose the names, so only this many are remembered.
pub(crate) const MAX_NAMES: usize = 8;

impl Upstream {
    /// Checks the URL and reads the TLS files. Nothing is dialled yet.
    pub(crate) fn new(config: &UpstreamConfig) -> Result<Self, SetupError> {
        let target = Arc::new(Target::new(config)?);
        Ok(Self { target, pools: Mutex::default(), was_up: AtomicBool::new(false) })
    }

    /// The URL as it was configured.
    pub(crate) fn url(&self) -> &Uri {
        &self.target.url
    }

    /// Sends a request with `head`'s method, path, query and headers. Dropping the future, or the
    /// reply before its end, cancels the call.
    pub(crate) async fn send(
        &self,
        head: &Parts,
        body: Payload,
        retry: Retry,
    ) -> Result<Response<Payload>, UpstreamError> {
        self.pool(head.extensions.get()).send(head, body, retry).await
    }

    /// Dials until `count` connections are open, so that no request has to wait for a handshake.
    pub(crate) async fn open_connections(&self, count: usize) -> Result<(), UpstreamError> {
        self.pool(None).open_connections(count).await
    }

    /// Whether it is up. It is while a connection to it is open, and otherwise if it takes one.
    ///
    /// Silence leaves the answer as it was. An overloaded webhook is slow to accept, and turning
    /// unready would only move its load to its peers.
    pub(crate) async fn probe(&self) -> Result<(), UpstreamError> {
        /// Inside the one second that the kubelet gives a probe by default.
        const PATIENCE: Duration = Duration::from_millis(900);

        let is_connected = || self.pools.locked().values().any(|pool| pool.is_connected());
        let probed = if is_connected() {
            Ok(())
        } else {
            match timeout(PATIENCE, self.target.look(None)).await {
                Ok(presented) => presented.map(drop),
                Err(_) if self.was_up.load(Ordering::Relaxed) || is_connected() => Ok(()),
                Err(_) => Err(UpstreamError::timed_out()),
            }
        };
        self.was_up.store(probed.is_ok(), Ordering::Relaxed);
        probed
    }

    /// What it presents now to a client that asks for `name`.
    pub(crate) async fn look(&self, name: Option<&AskedName>) -> Result<Presented, UpstreamError> {
        const PATIENCE: Duration = Duration::from_secs(10);

        let mut look = std::pin::pin!(self.target.look(name));
        if let Ok(presented) = timeout(PATIENCE, &mut look).await {
            return presented;
        }
        // A webhook that serves one connection at a time takes this one only when ours has closed.
        self.pools.locked().clear();
        timeout(2 * PATIENCE, look).await.map_err(|_| UpstreamError::timed_out())?
    }

    /// When the latest TLS handshake proved slow, if it did. The upstream is then short of CPU.
    pub(crate) fn slow_handshake(&self) -> Option<Instant> {
        *self.target.slow_handshake.locked()
    }

    /// A connection outside the pool, with no TLS on it.
    pub(crate) async fn connect_tcp(&self) -> Result<TcpStream, UpstreamError> {
        self.target.connect_tcp().await
    }

    /// Reloads the TLS files, blocking. No connection that was made with the old ones is used again.
    pub(crate) fn maintain(&self, metrics: &Metrics) {
        if self.target.refresh(metrics) {
            self.pools.locked().clear();
        }
    }

    fn pool(&self, name: Option<&AskedName>) -> Arc<Pool> {
        let name = name.cloned();
        let mut pools = self.pools.locked();
        if let Some(pool) = pools.get(&name) {
            return pool.clone();
        }
        if pools.len() >= MAX_NAMES {
            pools.clear();
        }
        let pool = Arc::new(Pool::new(self.target.clone(), name.clone()));
        pools.insert(name, pool.clone());
        pool
    }
}
